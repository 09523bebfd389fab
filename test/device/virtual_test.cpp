// What OpenCL promises of a device, through the loader. It runs under `clsel exec --split`.

#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_CL_1_2_DEFAULT_BUILD

#include <doctest/doctest.h>

#include <CL/opencl.hpp>
#include <deque>
#include <future>
#include <numeric>
#include <random>
#include <span>
#include <thread>

namespace {

constexpr const char* source = R"(
  __kernel void add(__global int* x, __global const int* y, int amount) { x[get_global_id(0)] += amount + (y ? y[get_global_id(0)] : 0); }
  #define HEAD __kernel void hidden(__global int* x)
  HEAD { x[get_global_id(0)] += get_group_id(0); }
  __kernel void fold(__global uint* x, uint amount) { x[get_global_id(0)] = 3 * x[get_global_id(0)] + amount; }
  __kernel void count(__global int* x) { atomic_inc(x); }
  __kernel void look_up(__global int* x, __constant int* table) { x[get_global_id(0)] = table[get_global_id(0)]; }
)";

using Ints = std::vector<int>;

struct Rig {
  cl::Context context{CL_DEVICE_TYPE_GPU};
  cl::Device device = context.getInfo<CL_CONTEXT_DEVICES>().at(0);
  cl::CommandQueue queue{context, device, CL_QUEUE_PROFILING_ENABLE};
  cl::Program program{context, source, true};

  cl::Buffer buffer(Ints values) const { return {context, CL_MEM_COPY_HOST_PTR, 4 * values.size(), values.data()}; }

  Ints contents(const cl::Buffer& from) const {
    Ints values(from.getInfo<CL_MEM_SIZE>() / 4);
    queue.enqueueReadBuffer(from, CL_TRUE, 0, 4 * values.size(), values.data());
    return values;
  }

  template <class... Arguments>
  cl::Event launch(const cl::CommandQueue& on, const char* name, std::size_t items, const std::vector<cl::Event>& waits,
                   const Arguments&... arguments) const {
    cl::Kernel kernel(program, name);
    cl_uint position = 0;
    (kernel.setArg(position++, arguments), ...);
    cl::Event event;
    on.enqueueNDRangeKernel(kernel, cl::NullRange, items, 32, &waits, &event);
    return event;
  }
};

template <class Call>
cl_int code_of(Call&& call) {
  try {
    call();
  } catch (const cl::Error& error) {
    return error.err();
  }
  return CL_SUCCESS;
}

}  // namespace

TEST_CASE_FIXTURE(Rig, "a seeded sequence of commands on buffers and sub-buffers gives what the host computes") {
  constexpr std::size_t block = 1024;
  constexpr std::size_t blocks = 400;
  std::array<Ints, 2> models{Ints(block * blocks, 1), Ints(block * blocks, 2)};
  Ints host = models[1];
  std::array<cl::Buffer, 2> buffers{buffer(models[0]),
                                    cl::Buffer(context, CL_MEM_USE_HOST_PTR, 4 * host.size(), host.data())};
  std::mt19937 random(9);
  for (int step = 1; step <= 120; ++step) {
    const std::size_t own = random() % 2;
    const std::size_t count = block * (random() % 2 == 0 ? 300 : 3);
    const std::size_t first = block * (random() % 100);
    const std::size_t from = block * (random() % 100);
    const std::span part = std::span(models[own]).subspan(first, count);
    const std::span other = std::span(models[1 - own]).subspan(from, count);
    const auto view = [&](std::size_t which, std::size_t at) {
      const cl_buffer_region region{4 * at, 4 * count};
      return buffers[which].createSubBuffer(0, CL_BUFFER_CREATE_TYPE_REGION, &region);
    };
    const cl::array<std::size_t, 3> region{40, 3, 2};
    Ints patch(60, step);
    switch (random() % 8) {
      case 0:
        queue.enqueueCopyBuffer(buffers[1 - own], view(own, first), 4 * from, 0, 4 * count);
        std::ranges::copy(other, part.begin());
        break;
      case 1:
        queue.enqueueFillBuffer(buffers[own], step, 4 * first, 4 * count);
        std::ranges::fill(part, step);
        break;
      case 2: {
        auto* mapped = static_cast<int*>(
            queue.enqueueMapBuffer(buffers[own], CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 4 * first, 4 * count));
        REQUIRE(std::memcmp(mapped, part.data(), 4 * count) == 0);
        mapped[7] = part[7] = -step;
        queue.enqueueUnmapMemObject(buffers[own], mapped);
        break;
      }
      case 3:
        queue.enqueueWriteBufferRect(buffers[own], CL_TRUE, {4 * first, 1, 0}, {}, region, 400, 4000, 0, 0,
                                     patch.data());
        for (std::size_t i = 0; i < 60; ++i) part[100 + i % 10 + i / 10 % 3 * 100 + i / 30 * 1000] = step;
        break;
      case 4:
        queue.enqueueCopyBufferRect(buffers[1 - own], buffers[own], {4 * from, 0, 0}, {4 * first, 0, 0}, region, 80, 0,
                                    0, 0);
        queue.enqueueReadBufferRect(buffers[own], CL_TRUE, {4 * first, 0, 0}, {}, region, 0, 0, 0, 0, patch.data());
        for (std::size_t i = 0; i < 60; ++i) part[i] = other[i % 10 + i / 10 * 20];
        REQUIRE(std::ranges::equal(patch, part.first(60)));
        break;
      case 5:
        launch(queue, "hidden", count, {}, view(own, first));
        for (std::size_t i = 0; i < count; ++i) part[i] += static_cast<int>(i / 32);
        break;
      default:
        launch(queue, "add", count, {}, view(own, first), view(1 - own, from), step);
        for (std::size_t i = 0; i < count; ++i) part[i] += step + other[i];
    }
  }
  CHECK((contents(buffers[0]) == models[0]));
  CHECK((contents(buffers[1]) == models[1]));
}

TEST_CASE_FIXTURE(Rig, "columns move to and from a buffer that ends within a row") {
  constexpr std::size_t pitch = 100;
  constexpr std::size_t width = 10;
  Ints model(320);
  const cl::Buffer matrix = buffer(model);
  const auto add_one = [&] {
    launch(queue, "add", model.size(), {}, matrix, cl::Buffer(), 1);
    for (int& value : model) ++value;
  };
  // The last columns reach from one row into the next.
  for (const std::size_t first : {0, 10, 15, 95}) {
    const std::size_t rows = (model.size() - first - width) / pitch + 1;
    const cl::array<std::size_t, 3> region{4 * width, rows, 1};
    Ints columns(rows * width);
    add_one();
    queue.enqueueReadBufferRect(matrix, CL_TRUE, {4 * first, 0, 0}, {}, region, 4 * pitch, 0, 0, 0, columns.data());
    for (std::size_t i = 0; i < columns.size(); ++i) {
      int& expected = model[first + i / width * pitch + i % width];
      REQUIRE(columns[i] == expected);
      expected = columns[i] = static_cast<int>(i);
    }
    queue.enqueueWriteBufferRect(matrix, CL_TRUE, {4 * first, 0, 0}, {}, region, 4 * pitch, 0, 0, 0, columns.data());
  }
  add_one();
  CHECK(contents(matrix) == model);
}

TEST_CASE_FIXTURE(Rig, "events order two queues, call back unasked, and have times") {
  const cl::Buffer x = buffer(Ints(256));
  const cl::CommandQueue second(context, device);
  cl::UserEvent gate(context);
  const cl::Event first = launch(queue, "add", 256, {gate}, x, cl::Buffer(), 3);
  cl::Event last = launch(second, "add", 256, {first}, x, x, 1);
  std::promise<cl_int> called;
  last.setCallback(
      CL_COMPLETE,
      [](cl_event, cl_int status, void* promise) { static_cast<std::promise<cl_int>*>(promise)->set_value(status); },
      &called);
  CHECK(first.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>() > CL_RUNNING);
  CHECK(code_of([&] { first.getProfilingInfo<CL_PROFILING_COMMAND_END>(); }) == CL_PROFILING_INFO_NOT_AVAILABLE);
  gate.setStatus(CL_COMPLETE);
  CHECK(called.get_future().get() == CL_COMPLETE);
  CHECK(contents(x) == Ints(256, 7));
  CHECK(first.getProfilingInfo<CL_PROFILING_COMMAND_QUEUED>() < first.getProfilingInfo<CL_PROFILING_COMMAND_START>());
  CHECK(first.getProfilingInfo<CL_PROFILING_COMMAND_START>() < first.getProfilingInfo<CL_PROFILING_COMMAND_END>());

  const cl::Event polled = launch(second, "count", 256, {}, x);
  while (polled.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>() != CL_COMPLETE) std::this_thread::yield();
  cl::UserEvent broken(context);
  const cl::Event doomed = launch(second, "count", 256, {broken}, x);
  broken.setStatus(-1);
  CHECK(code_of([&] { doomed.wait(); }) == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
  CHECK(contents(x)[0] == 7 + 256);
}

TEST_CASE_FIXTURE(Rig, "a seeded program on several queues gives what it gives in order") {
  constexpr std::size_t count = 4096;
  struct Tracked {
    cl::Buffer buffer;
    Ints model;
    std::vector<cl::Event> last;
  };
  const auto renew = [&](Tracked& own, int value) {
    own.model = Ints(count, value);
    own.buffer = buffer(own.model);
    own.last.clear();
  };
  for (unsigned seed = 0; seed < 8; ++seed) {
    INFO("seed ", seed);
    std::mt19937 random(seed);
    const std::array queues{queue, cl::CommandQueue(context, device), cl::CommandQueue(context, device)};
    std::array<Tracked, 5> tracked;
    for (Tracked& own : tracked) renew(own, 1);
    std::deque<std::pair<Ints, Ints>> reads;
    for (int step = 0; step < 80; ++step) {
      const cl::CommandQueue& on = queues[random() % queues.size()];
      const std::size_t first = random() % tracked.size();
      Tracked& x = tracked[first];
      Tracked& y = tracked[(first + 1 + random() % (tracked.size() - 1)) % tracked.size()];
      std::vector<cl::Event> waits = x.last;
      waits.insert(waits.end(), y.last.begin(), y.last.end());
      cl::Event event;
      if (const auto kind = random() % 8; kind == 0) {
        on.enqueueCopyBuffer(y.buffer, x.buffer, 0, 0, 2 * count, &waits, &event);
        std::copy_n(y.model.begin(), count / 2, x.model.begin());
      } else if (kind == 1) {
        Ints& into = reads.emplace_back(Ints(count), x.model).first;
        on.enqueueReadBuffer(x.buffer, CL_FALSE, 0, 4 * count, into.data(), &waits, &event);
      } else if (kind == 2) {
        auto* mapped = static_cast<int*>(on.enqueueMapBuffer(x.buffer, CL_TRUE, CL_MAP_WRITE, 0, 4 * count, &waits));
        mapped[step] = x.model[step] = -step;
        on.enqueueUnmapMemObject(x.buffer, mapped, nullptr, &event);
      } else if (kind == 3) {
        renew(x, step);
        continue;
      } else {
        event = launch(on, "add", count, waits, x.buffer, y.buffer, step);
        for (std::size_t i = 0; i < count; ++i) x.model[i] += step + y.model[i];
      }
      on.flush();
      x.last = y.last = {event};
    }
    for (const cl::CommandQueue& on : queues) on.finish();
    for (const auto& [read, expected] : reads) REQUIRE(read == expected);
    for (const Tracked& own : tracked) REQUIRE(contents(own.buffer) == own.model);
  }
}

// The drivers must refuse work-groups of 48.
TEST_CASE_FIXTURE(Rig, "a refused launch leaves the context usable" * doctest::skip()) {
  const cl::Buffer spoiled = buffer(Ints(960));
  const cl::Buffer sound = buffer(Ints(960));
  launch(queue, "add", 960, {}, sound, cl::Buffer(), 1);
  cl::Kernel add(program, "add");
  add.setArg(0, spoiled);
  add.setArg(1, cl::Buffer());
  add.setArg(2, 1);
  CHECK(code_of([&] {
          cl::Event event;
          queue.enqueueNDRangeKernel(add, cl::NullRange, 960, 48, nullptr, &event);
          event.wait();
        }) != CL_SUCCESS);
  launch(queue, "add", 960, {}, sound, cl::Buffer(), 2);
  CHECK(contents(sound) == Ints(960, 3));
}

TEST_CASE_FIXTURE(Rig, "an enqueue never runs an earlier command's callback") {
  static thread_local bool enqueuing = false;
  struct Counts {
    std::atomic<int> all = 0;
    std::atomic<int> within_enqueue = 0;
  } counts;
  const auto note = [](cl_event, cl_int, void* data) {
    static_cast<Counts*>(data)->within_enqueue += enqueuing ? 1 : 0;
    ++static_cast<Counts*>(data)->all;
  };
  const cl::Buffer values = buffer(Ints(64));
  for (int i = 0; i < 1000; ++i) {
    enqueuing = true;
    cl::Event event = launch(queue, "add", 64, {}, values, cl::Buffer(), 1);
    enqueuing = false;
    event.setCallback(CL_COMPLETE, note, &counts);
  }
  queue.finish();
  CHECK(counts.all == 1000);
  CHECK(counts.within_enqueue == 0);
}

TEST_CASE_FIXTURE(Rig, "a callback comes unasked after another queue's slow one") {
  const cl::CommandQueue other(context, device);
  for (int round = 0; round < 5; ++round) {
    cl::UserEvent gate(context);
    std::vector<cl::Event> waits{gate};
    cl::Event slow;
    cl::Event last;
    queue.enqueueMarkerWithWaitList(&waits, &slow);
    queue.enqueueMarkerWithWaitList(nullptr, waits.data());
    other.enqueueMarkerWithWaitList(&waits, &last);
    slow.setCallback(CL_COMPLETE,
                     [](cl_event, cl_int, void*) { std::this_thread::sleep_for(std::chrono::milliseconds(30)); });
    std::promise<void> called;
    last.setCallback(
        CL_COMPLETE, [](cl_event, cl_int, void* data) { static_cast<std::promise<void>*>(data)->set_value(); },
        &called);
    gate.setStatus(CL_COMPLETE);
    queue.enqueueMarkerWithWaitList();
    CHECK(called.get_future().wait_for(std::chrono::seconds(20)) == std::future_status::ready);
    other.finish();
  }
}

TEST_CASE_FIXTURE(Rig, "a long stream keeps its order and its arguments, while programs are released beside it") {
  std::vector<cl::Kernel> others;
  for (int i = 0; i < 4; ++i) others.emplace_back(cl::Program(context, source, true), "count");
  const std::array buffers{buffer(Ints(32)), buffer(Ints(32))};
  std::array<cl_uint, 2> expected{};
  cl::Kernel kernel(program, "fold");
  std::mt19937 random(7);
  // Runs of equal launches, some of them longer than the engine's window.
  for (const int length : {1, 3000, 2, 1, 40, 1, 1, 700, 3, 1500, 1, 33}) {
    const std::size_t which = random() % 2;
    const cl_uint amount = random() % 3 + 1;
    kernel.setArg(0, buffers[which]);
    kernel.setArg(1, amount);
    if (length == 1 && !others.empty()) others.pop_back();
    for (int i = 0; i < length; ++i) {
      queue.enqueueNDRangeKernel(kernel, cl::NullRange, 32, 32);
      expected[which] = 3 * expected[which] + amount;
    }
  }
  for (std::size_t i = 0; i < 2; ++i) CHECK(contents(buffers[i]) == Ints(32, static_cast<int>(expected[i])));
}

TEST_CASE_FIXTURE(Rig, "threads work with queues of their own") {
  const auto work = [&](int amount) {
    const cl::CommandQueue own(context, device);
    const cl::Buffer x = buffer(Ints(256));
    for (int i = 0; i < 20; ++i) launch(own, "add", 256, {}, x, cl::Buffer(), amount);
    own.finish();
    return contents(x);
  };
  auto other = std::async(std::launch::async, work, 2);
  CHECK(work(1) == Ints(256, 20));
  CHECK(other.get() == Ints(256, 40));
}

TEST_CASE_FIXTURE(Rig, "units are compiled apart with headers, linked, and come back from a binary") {
  const cl::Program header(context, "int place(void);");
  const cl::Program helper(context,
                           "static int own(void) { return STEP; } int place(void) { return get_group_id(0) * own(); }");
  const cl::Program user(context,
                         "#include \"a/place.h\"\nstatic int own(void) { return STEP; } __kernel void linked(__global "
                         "int* x) { x[get_global_id(0)] = place() + own(); }");
  helper.compile("-DSTEP=10");
  const char* name = "a/place.h";
  REQUIRE(clCompileProgram(user(), 0, nullptr, "-D STEP=1", 1, &header(), &name, nullptr, nullptr) == CL_SUCCESS);
  program = cl::Program(context, {device}, cl::linkProgram(helper, user).getInfo<CL_PROGRAM_BINARIES>());
  program.build();
  const cl::Buffer x = buffer(Ints(256));
  launch(queue, "linked", 256, {}, x);
  const Ints result = contents(x);
  for (int i = 0; i < 256; ++i) REQUIRE(result[i] == i / 32 * 10 + 1);
  CHECK(code_of([&] { cl::Program(context, {device}, cl::Program::Binaries{{1, 2, 3}}); }) == CL_INVALID_BINARY);
}

TEST_CASE_FIXTURE(Rig, "headers that are given by name serve a source that only the driver can read") {
  const cl::Program header(context, "#define VALUE 7");
  const cl::Program user(context,
                         "#include \"value.h\"\n__kernel void k(__global int* x) {\n#ifdef POCL_DEVICE_ADDRESS_BITS\n"
                         "dev_sampler_t unused;\n#endif\nx[get_global_id(0)] = VALUE; }");
  const char* name = "value.h";
  REQUIRE(clCompileProgram(user(), 0, nullptr, "", 1, &header(), &name, nullptr, nullptr) == CL_SUCCESS);
  program = cl::linkProgram({user});
  const cl::Buffer x = buffer(Ints(256));
  launch(queue, "k", 256, {}, x);
  CHECK(contents(x) == Ints(256, 7));
}

TEST_CASE_FIXTURE(Rig, "a broken source has a log, and what is not offered is not advertised") {
  const cl::Program broken(context, "\n__kernel void k() { nonsense; }");
  CHECK(code_of([&] { broken.build(); }) == CL_BUILD_PROGRAM_FAILURE);
  CHECK(broken.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device).find("nonsense") != std::string::npos);
  CHECK(device.getInfo<CL_DEVICE_EXECUTION_CAPABILITIES>() == CL_EXEC_KERNEL);
  CHECK(code_of([&] { cl::Image2D(context, 0, {CL_RGB, CL_FLOAT}, 4, 4); }) == CL_INVALID_IMAGE_FORMAT_DESCRIPTOR);
  CHECK(code_of([&] { cl::Image2D(context, 0, {CL_RGBA, CL_FLOAT}, 0, 4); }) == CL_INVALID_IMAGE_SIZE);
  const cl::Buffer pixels = buffer(Ints(64));
  const cl::ImageFormat format(CL_RGBA, CL_FLOAT);
  cl_image_desc over_buffer{CL_MEM_OBJECT_IMAGE2D, 4, 4};
  over_buffer.buffer = pixels();
  cl_int code = CL_SUCCESS;
  CHECK(clCreateImage(context(), 0, &format, &over_buffer, nullptr, &code) == nullptr);
  CHECK(code == CL_INVALID_OPERATION);
}

TEST_CASE_FIXTURE(Rig, "a variable at program scope is refused, since each device would have its own") {
  for (const char* text :
       {"global int total; kernel void k() { ++total; }", "kernel void k() { static global int total; ++total; }"}) {
    const cl::Program counting(context, text);
    CHECK(code_of([&] { counting.build("-cl-std=CL2.0"); }) == CL_BUILD_PROGRAM_FAILURE);
    CHECK(counting.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device).find("the variable total") != std::string::npos);
  }
}

TEST_CASE_FIXTURE(Rig, "a small part of a large buffer serves as constant memory") {
  Ints numbers(1 << 20);
  std::iota(numbers.begin(), numbers.end(), 0);
  cl::Buffer all = buffer(numbers);
  const cl::Buffer out = buffer(Ints(256));
  for (const std::size_t first : {0, 1 << 19}) {
    const cl_buffer_region region{4 * first, 1024};
    launch(queue, "look_up", 256, {}, out, all.createSubBuffer(0, CL_BUFFER_CREATE_TYPE_REGION, &region));
    CHECK(std::ranges::equal(contents(out), std::span(numbers).subspan(first, 256)));
  }
}

TEST_CASE_FIXTURE(Rig, "a new buffer holds zeros, also when a later launch reaches the device first") {
  const Ints ones(4096, 1);
  const std::size_t bytes = 4 * ones.size();
  const cl::Buffer source_of_late = buffer(ones);
  const cl::Buffer late = buffer(ones);
  const cl::Buffer other = buffer(ones);
  for (int round = 2; round < 6; ++round) {
    cl::Buffer fresh(context, 0, 2 * bytes);
    const cl_buffer_region upper{bytes, bytes};
    Ints passing(ones.size());
    launch(queue, "add", ones.size(), {}, source_of_late, cl::Buffer(), 1);
    queue.enqueueReadBuffer(source_of_late, CL_FALSE, 0, bytes, passing.data());
    queue.enqueueWriteBuffer(late, CL_FALSE, 0, bytes, passing.data());
    launch(queue, "add", ones.size(), {}, fresh, late, 0);
    queue.enqueueWriteBuffer(fresh, CL_FALSE, bytes, bytes, ones.data());
    launch(queue, "add", ones.size(), {}, other, fresh.createSubBuffer(0, CL_BUFFER_CREATE_TYPE_REGION, &upper), 0);
    CHECK(std::ranges::count(contents(fresh), round) == ones.size());
  }
}

TEST_CASE_FIXTURE(Rig, "a finish waits for the launch before a cancelled command") {
  const cl::Buffer x = buffer(Ints(1 << 20));
  cl::UserEvent gate(context);
  const cl::Event first = launch(queue, "fold", 1 << 20, {}, x, 1);
  launch(queue, "fold", 1 << 20, {gate}, x, 1);
  gate.setStatus(-1);
  queue.finish();
  CHECK(first.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>() == CL_COMPLETE);
}
