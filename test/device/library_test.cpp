// The public interface, as a program uses it.

#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <clsel/clsel.hpp>
#include <iostream>
#include <numeric>
#include <random>
#include <thread>

#include "refusal.hpp"

namespace {

constexpr const char* source = R"(
  __kernel void add(__global int* x, int amount) { x[get_global_id(0)] += amount; }
  typedef struct { float value; int tag; } Pair;
  __kernel void tag(__global Pair* pairs, Pair model) { pairs[get_global_id(0)].tag = model.tag; }
  __kernel __attribute__((reqd_work_group_size(4, 1, 1))) void sizes(__global int* x) { x[get_global_id(0)] = get_local_size(0); }
  __kernel void mix_in(__global const uint* table, __global const uint* in, __global uint* out) {
    const int i = get_global_id(0);
    out[i] = 3 * out[i] + in[max(i - 1, 0)] * table[get_global_size(0) - 1 - i];
  }
)";

clsel::Options on_all(const char* scheduler) {
  clsel::Options options;
  options.rule = "all";
  options.scheduler = scheduler;
  return options;
}

std::string name_of(cl_device_id device) {
  std::string name(256, '\0');
  clGetDeviceInfo(device, CL_DEVICE_NAME, name.size(), name.data(), nullptr);
  name.resize(name.find('\0'));
  return name;
}

// clsel's own memory is pinned, so a card has the copies and kernels of several chunks under way at once. Each chunk
// needs the table, which comes with the first, and a halo that came with its neighbour.
void stream_pinned(clsel::Options options) {
  constexpr std::size_t count = 1 << 20;
  options.chunks = 12;
  clsel::Runtime runtime(options);
  auto mix = runtime.kernel(source, "mix_in");
  auto table = runtime.zeros<unsigned>(count);
  auto in = runtime.zeros<unsigned>(count);
  auto out = runtime.zeros<unsigned>(count);
  std::vector<unsigned> expected(count);
  for (unsigned pass = 1; pass <= 4; ++pass) {
    const std::span entries = table.write();
    const std::span inputs = in.write();
    std::iota(entries.begin(), entries.end(), 1000 * pass);
    std::iota(inputs.begin(), inputs.end(), 7 * pass);
    for (std::size_t i = 0; i < count; ++i)
      expected[i] = 3 * expected[i] + inputs[i > 0 ? i - 1 : 0] * entries[count - 1 - i];
    mix.launch({count, 64}, clsel::read(table), clsel::read(in).slice(1).halo(1), clsel::update(out).slice(1));
    REQUIRE(std::ranges::equal(out.read(), expected));
  }
  std::cout << runtime.summary();
}

}  // namespace

TEST_CASE("launches and the program's own reads and writes take effect in order") {
  // A lone device takes the short path.
  std::vector<clsel::Options> set_ups{on_all("greedy"), on_all("adaptive")};
  for (const char* index : {"0", "1", "2"}) set_ups.emplace_back().devices = index;
  for (const clsel::Options& options : set_ups) {
    clsel::Runtime runtime(options);
    auto add = runtime.kernel(source, "add");
    auto numbers = runtime.zeros<int>(1024);
    std::vector<int> model(1024);
    std::mt19937 random(6);
    for (int step = 1; step <= 200; ++step) {
      const std::size_t first = random() % 1024;
      const std::span part = std::span(model).subspan(first, random() % (1024 - first));
      switch (random() % 6) {
        case 0: REQUIRE(std::ranges::equal(numbers.read(first, part.size()), part)); break;
        case 1:
          std::ranges::fill(numbers.write(first, part.size()), step);
          std::ranges::fill(part, step);
          break;
        default:
          add.launch({1024, 16}, clsel::update(numbers).slice(1), step);
          for (int& value : model) value += step;
      }
    }
    CHECK(std::ranges::equal(numbers.read(), model));
  }
}

TEST_CASE("pinned buffers stream through each device") {
  for (const char* index : {"0", "1", "2"}) {
    clsel::Options options;
    options.devices = index;
    stream_pinned(options);
  }
}

TEST_CASE("pinned buffers stream through all devices") { stream_pinned(on_all("even")); }

TEST_CASE("structs, required sizes, undeclared and misaligned buffers") {
  struct Pair {
    float value;
    int tag;
  };
  clsel::Runtime runtime(on_all("even"));
  std::vector<Pair> pairs(64, {1.5F, 0});
  std::vector<int> numbers(65);
  auto pair_buffer = runtime.buffer(pairs);
  auto number_buffer = runtime.buffer(std::span(numbers).subspan(1));
  runtime.kernel(source, "tag").launch({64, 4}, clsel::update(pair_buffer).slice(1), Pair{0, 9});
  runtime.kernel(source, "sizes").launch({64}, number_buffer);
  runtime.finish();
  CHECK(std::ranges::all_of(pairs, [](const Pair& pair) { return pair.value == 1.5F && pair.tag == 9; }));
  CHECK(std::ranges::count(numbers, 4) == 64);
  check_says(runtime.summary(), "2 launches (2 split)");
}

TEST_CASE("a refused call names its cause and leaves the runtime usable") {
  clsel::Runtime runtime(on_all("even"));
  auto add = runtime.kernel(source, "add");
  auto ints = runtime.zeros<int>(64);
  auto floats = runtime.zeros<float>(64);
  check_says(refusal([&] { runtime.kernel("__kernel void k() { oops; }", "k"); }), "oops");
  check_says(refusal([&] { runtime.kernel(source, "nothing"); }), "no kernel named \"nothing\"");
  check_says(refusal([&] { add.launch({64}, ints); }), "takes 2 arguments");
  check_says(refusal([&] { add.launch({64}, floats, 1); }), "a buffer of float32");
  check_says(refusal([&] { add.launch({64}, ints, 1.0); }), "of type double");
  check_says(refusal([&] { add.launch({64, 7}, ints, 1); }), "not a multiple");
  check_says(refusal([&] { add.launch({1 << 20, 1 << 20}, ints, 1); }), "local size limit");
  check_says(refusal([&] { ints.read(60, 5); }), "beyond the buffer");
  check_says(refusal([&] { clsel::gemm(8, 8, 7, floats, floats, floats); }), "a buffer of its own");
  add.launch({64, 16}, clsel::update(ints).slice(1), 2);
  CHECK(ints.read()[63] == 2);
}

TEST_CASE("the C interface survives nulls, wrong sizes and any order of release") {
  clsel_runtime* runtime = nullptr;
  clsel_buffer* buffer = nullptr;
  const clsel_options unsized{};
  CHECK(clsel_open(&unsized, &runtime) == CLSEL_BAD_INPUT);
  CHECK(clsel_open(nullptr, nullptr) == CLSEL_BAD_INPUT);
  CHECK(clsel_best_device(nullptr) == CLSEL_BAD_INPUT);
  CHECK(clsel_enqueue(nullptr, nullptr) == CLSEL_BAD_INPUT);
  CHECK(clsel_finish(nullptr) == CLSEL_BAD_INPUT);
  check_says(clsel_message(), "runtime is null");
  REQUIRE(clsel_open(nullptr, &runtime) == CLSEL_OK);
  CHECK(clsel_buffer_create(runtime, CLSEL_INT32, 0, nullptr, &buffer) == CLSEL_BAD_INPUT);
  REQUIRE(clsel_buffer_create(runtime, CLSEL_INT32, 4, nullptr, &buffer) == CLSEL_OK);
  clsel_close(runtime);
  CHECK(clsel_buffer_access(buffer, CLSEL_READ, 0, 4) == CLSEL_BAD_INPUT);
  clsel_buffer_release(buffer);
  clsel_close(nullptr);
}

// The drivers must refuse work-groups of 48.
TEST_CASE("with keep_going, a failed launch takes only its dependants" * doctest::skip()) {
  for (const bool keep_going : {false, true}) {
    clsel::Options options = on_all("adaptive");
    options.keep_going = keep_going ? 1 : 0;
    clsel::Runtime runtime(options);
    auto add = runtime.kernel(source, "add");
    auto spoiled = runtime.zeros<int>(960);
    auto sound = runtime.zeros<int>(960);
    add.launch({960, 32}, clsel::update(sound).slice(1), 1);
    const auto go_on = [&] {
      add.launch({960, 48}, clsel::update(spoiled).slice(1), 1);
      add.launch({960, 32}, clsel::update(spoiled).slice(1), 1);
      add.launch({960, 32}, clsel::update(sound).slice(1), 2);
      return std::ranges::count(sound.read(), 3);
    };
    if (keep_going) {
      CHECK(go_on() == 960);
    } else {
      CHECK_THROWS(go_on());
      CHECK_THROWS(sound.read());
    }
    CHECK_THROWS(spoiled.read());
  }
}

// The first device must work in the program's memory, and stall for a few seconds at one of these launches.
TEST_CASE("a device that was given up starts none of its queued launches" * doctest::skip()) {
  clsel::Options options = on_all("adaptive");
  options.patience_seconds = 1;
  clsel::Runtime runtime(options);
  auto add = runtime.kernel(source, "add");
  auto counts = runtime.zeros<int>(64);
  for (int i = 0; i < 6000; ++i) add.launch({64, 64}, clsel::update(counts), 1);
  for (int look = 0; look < 120; ++look) {
    REQUIRE(std::ranges::count(counts.read(), 6000) == 64);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  std::cout << runtime.summary();
}

TEST_CASE("buffers over overlapping memory see each other's results") {
  clsel::Runtime runtime(on_all("even"));
  auto add = runtime.kernel(source, "add");
  std::vector<int> memory(3072);
  {
    auto low = runtime.buffer(std::span(memory).first(2048));
    auto high = runtime.buffer(std::span(memory).last(2048));
    for (int round = 0; round < 3; ++round) {
      add.launch({2048, 64}, clsel::update(low).slice(1), 1);
      add.launch({2048, 64}, clsel::update(high).slice(1), 10);
    }
    CHECK(low.read().back() == 33);
    CHECK(high.read().front() == 33);
  }
  for (std::size_t i = 0; i < memory.size(); ++i) REQUIRE(memory[i] == (i < 1024 ? 3 : i < 2048 ? 33 : 30));
}

TEST_CASE("a new buffer over a live one's memory has the program's bytes, and both may be read in one launch") {
  for (const char* index : {"0", "1", "2"}) {
    clsel::Options options;
    options.devices = index;
    clsel::Runtime runtime(options);
    auto sum = runtime.kernel(R"(__kernel void sum(__global int* a, __global int* b, __global int* out) {
      out[get_global_id(0)] = a[get_global_id(0)] + b[get_global_id(0)];
    })",
                              "sum");
    std::vector<int> memory(1025);
    auto out = runtime.zeros<int>(1024);
    std::vector<clsel::Buffer<int>> views;
    for (const int value : {1, 5}) {
      std::ranges::fill(memory, value);
      views.push_back(runtime.buffer(std::span(memory).first(1024)));
      sum.launch({1024, 64}, clsel::read(views.back()), clsel::read(views.back()), clsel::write(out));
      CHECK(std::ranges::count(out.read(), 2 * value) == 1024);
    }
    auto shifted = runtime.buffer(std::span(memory).last(1024));
    out.write()[0] = 0;
    sum.launch({1024, 64}, views.back(), shifted, out);
    CHECK(std::ranges::count(out.read(), 10) == 1024);
  }
}

TEST_CASE("options of the first release's size are taken, and what follows them is not read") {
  clsel_options options = on_all("even");
  options.size = offsetof(clsel_options, keep_going);
  options.launch_timeout_seconds = -1;
  clsel_runtime* runtime = nullptr;
  REQUIRE(clsel_open(&options, &runtime) == CLSEL_OK);
  clsel_close(runtime);
  options.size = sizeof options;
  CHECK(clsel_open(&options, &runtime) != CLSEL_OK);
}

TEST_CASE("threads may share a runtime") {
  clsel::Runtime runtime(on_all("greedy"));
  auto add = runtime.kernel(source, "add");
  auto numbers = runtime.zeros<int>(256);
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 10; ++i) add.launch({256, 16}, clsel::update(numbers).slice(1), 1);
      });
    }
  }
  CHECK(std::ranges::count(numbers.read(), 40) == 256);
}

TEST_CASE("a product with alpha and beta, whose rows fill no whole layer") {
  constexpr std::size_t m = 150;
  constexpr std::size_t n = 33;
  constexpr std::size_t k = 21;
  clsel::Options options = on_all("even");
  options.require = "fp64";
  clsel::Runtime runtime(options);
  std::vector<float> a(m * k);
  std::vector<float> b(k * n);
  std::vector<float> c(m * n, 3);
  std::iota(a.begin(), a.end(), -1000.0F);
  std::iota(b.begin(), b.end(), -300.0F);
  std::vector<float> expected(m * n, -3);
  for (std::size_t i = 0; i < m * n * k; ++i)
    expected[i / k] += 2 * a[i / k / n * k + i % k] * b[i % k * n + i / k % n];
  const auto left = runtime.buffer(a);
  const auto right = runtime.buffer(b);
  auto product = runtime.buffer(c);
  clsel::gemm(m, n, k, left, right, product, 2, -1);
  CHECK(std::ranges::equal(product.read(), expected,
                           [](float x, float y) { return std::abs(x - y) <= 1e-5F * std::abs(y) + 4; }));
  check_says(runtime.summary(), "(1 split)");
}

TEST_CASE("Pick ranks on the program's own kernel without touching its data") {
  std::vector<int> data(1 << 16, 5);
  const int amount = 1;
  const clsel_arg args[] = {
      {sizeof(clsel_arg), CLSEL_ARG_BUFFER, CLSEL_INT32, data.data(), 4 * data.size(), nullptr, CLSEL_UPDATE, 1},
      {sizeof(clsel_arg), CLSEL_ARG_SCALAR, CLSEL_INT32, &amount, sizeof amount}};
  const clsel_launch launch{sizeof launch, 1, CLSEL_SPLIT_LAST, {data.size()}, {16}, {}, args, 2};
  // Only a device with fp64 can build this.
  const clsel_trial trial{
      sizeof trial,
      "#ifndef cl_khr_fp64\n#error\n#endif\n__kernel void k(__global int* x, int a) { x[get_global_id(0)] += a; }",
      nullptr, "k", &launch};
  clsel::Options options = on_all(nullptr);
  options.require = "type=cpu";
  const std::vector<cl_device_id> ranked = clsel::rank_devices(options, &trial);
  REQUIRE(ranked.size() == 1);
  CHECK(name_of(ranked[0]).find("llvmpipe") == std::string::npos);
  CHECK(std::ranges::count(data, 5) == data.size());
}

TEST_CASE("Share learns from reports, and remembers") {
  const std::vector<cl_device_id> devices(2, clsel::best_device());
  {
    clsel::Share share("test", devices);
    const std::vector<std::uint64_t> counts = share.split(1000, 64);
    CHECK(counts == std::vector<std::uint64_t>{512, 488});
    share.report(counts, std::vector{512 / 30.0, 488 / 10.0});
    check_says(refusal([&] { share.report(counts, std::vector{1.0, -1.0}); }), "device 1");
  }
  CHECK(clsel::Share("test", devices).split(1000) == std::vector<std::uint64_t>{750, 250});
}
