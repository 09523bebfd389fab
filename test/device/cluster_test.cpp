// Distributed buffers, host functions and linear algebra through the public interface, on whatever devices and ranks
// there are.

#define DOCTEST_CONFIG_IMPLEMENT
#include <clsel/clsel.hpp>
#include <future>
#include <iostream>
#include <numeric>
#include <optional>
#include <random>

#include "refusal.hpp"

namespace {

constexpr const char* source = R"(
  __kernel void count_up(__global uint* x) { x[get_global_id(0)] = get_global_id(0); }
  __kernel void smooth(__global const uint* in, __global uint* out) {
    const size_t i = get_global_id(0);
    out[i] = in[i] + (i > 0 ? 3 * in[i - 1] : 0) + (i + 1 < get_global_size(0) ? 5 * in[i + 1] : 0);
  }
  __kernel void reverse(__global const uint* in, __global uint* out) {
    out[get_global_id(0)] = in[get_global_size(0) - 1 - get_global_id(0)];
  }
)";

clsel::Runtime* runtime = nullptr;

using Words = std::vector<std::uint32_t>;

Words contents(clsel::Buffer<std::uint32_t>& buffer) {
  Words words(buffer.size());
  buffer.copy_out(0, words);
  return words;
}

// A matrix somewhere in a buffer of small whole numbers.
template <class T>
struct Operand {
  Operand(std::size_t own_rows, std::size_t own_columns, std::mt19937& random)
      : rows(own_rows),
        columns(own_columns),
        column_major(random() % 2 == 0),
        transposed(random() % 2 == 0),
        offset(random() % 2 * (random() % 3000)),
        pitch((by_columns() ? rows : columns) + random() % 2 * (random() % 70)),
        values(offset + (by_columns() ? columns : rows) * pitch) {
    for (T& value : values) value = static_cast<T>(random() % 7) - 3;
  }

  bool by_columns() const { return column_major != transposed; }
  T& at(std::size_t row, std::size_t column) {
    return values[offset + (by_columns() ? column * pitch + row : row * pitch + column)];
  }
  clsel::Matrix<T> upload(std::mt19937& random) {
    buffer = random() % 3 == 0 ? runtime->distributed<T>(values.size()) : runtime->zeros<T>(values.size());
    buffer->copy_in(0, values);
    const clsel::Matrix<T> view = column_major ? buffer->column_major(offset, pitch) : buffer->row_major(offset, pitch);
    return transposed ? view.transposed() : view;
  }
  double largest_error() {
    std::vector<T> found(values.size());
    buffer.value().copy_out(0, found);
    double largest = 0;
    for (std::size_t i = 0; i < found.size(); ++i) largest = std::max<double>(std::abs(found[i] - values[i]), largest);
    return largest;
  }

  std::size_t rows;
  std::size_t columns;
  bool column_major;
  bool transposed;
  std::size_t offset;
  std::size_t pitch;
  std::vector<T> values;
  std::optional<clsel::Buffer<T>> buffer;
};

std::size_t random_side(std::mt19937& random) {
  return random() % 4 == 0 ? 64 * (1 + random() % 4) : 1 + random() % 270;
}

}  // namespace

TEST_CASE("launches and ranges of distributed buffers give what one memory would") {
  // More than a rank may keep of others' bytes.
  constexpr std::size_t n = 24 << 20;
  auto a = runtime->distributed<std::uint32_t>(n);
  auto b = runtime->distributed<std::uint32_t>(n);
  CHECK(clsel_buffer_data(a.get()) == nullptr);
  Words expected(n);
  std::iota(expected.begin(), expected.end(), 0);
  runtime->kernel(source, "count_up").launch({n}, a);
  const Words patch(n / 2, 7);
  a.copy_in(n / 3, patch);
  std::ranges::copy(patch, expected.begin() + n / 3);
  runtime->kernel(source, "smooth").launch({n}, clsel::read(a).slice(1).halo(1), clsel::write(b).slice(1));
  runtime->kernel(source, "reverse").launch({n}, b, a);
  runtime->finish();
  const Words found = contents(a);
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < n; ++i)
    wrong += found[n - 1 - i] != expected[i] + (i > 0 ? 3 * expected[i - 1] : 0) + (i + 1 < n ? 5 * expected[i + 1] : 0)
                 ? 1
                 : 0;
  CHECK(wrong == 0);
  check_says(refusal([&] { a.read(); }), "clsel_buffer_read");
  check_says(refusal([&] { a.copy_in(n - 1, patch); }), "beyond the buffer");
  check_says(refusal([&] { runtime->distributed<double>(std::size_t{1} << 42); }), "need 32.0 TiB");
  check_says(refusal([&] { runtime->distributed<double>(1, 99); }), "no device 99");
}

TEST_CASE("a host function takes its turn by its regions, and holds up nothing else") {
  auto grid = runtime->distributed<std::uint32_t>(64 * 64, runtime->devices().size() - 1);
  auto other = runtime->zeros<std::uint32_t>(4096);
  auto count_up = runtime->kernel(source, "count_up");
  count_up.launch({4096}, grid);
  std::promise<void> other_has_run;
  runtime->on_host(
      [&, go = other_has_run.get_future()](std::span<std::uint32_t> column) {
        go.wait();
        for (std::size_t i = 0; i < column.size(); i += 64) column[i] += 1000;
      },
      grid.updating(5, 1).rows(64, 64));
  count_up.launch({4096}, other);
  CHECK(contents(other)[4095] == 4095);
  other_has_run.set_value();
  runtime->kernel(source, "reverse").launch({4096}, grid, other);
  const Words found = contents(other);
  for (std::uint32_t i = 0; i < 4096; ++i) REQUIRE(found[4095 - i] == i + (i % 64 == 5 ? 1000 : 0));

  std::string inner;
  runtime->on_host([&] { inner = refusal([] { runtime->wait(); }); });
  runtime->wait();
  check_says(inner, "must not call clsel");
  const auto held = std::make_shared<int>();
  check_says(refusal([&] { runtime->on_host([held](auto) {}, grid.reading(0, 64).rows(65, 64)); }),
             "beyond the buffer");
  CHECK(held.use_count() == 1);
}

TEST_CASE_TEMPLATE("a product of any views is exact, and leaves all else alone", T, float, double) {
  std::mt19937 random(sizeof(T));
  for (int round = 0; round < 12; ++round) {
    const std::size_t m = random_side(random);
    const std::size_t n = random_side(random);
    const std::size_t k = random_side(random);
    INFO("round ", round, ": ", m, " by ", n, " by ", k);
    Operand<T> a(m, k, random);
    Operand<T> b(k, n, random);
    Operand<T> c(m, n, random);
    const T beta = static_cast<T>(round % 2);
    clsel::gemm(m, n, k, a.upload(random), b.upload(random), c.upload(random), -2, beta);
    for (std::size_t i = 0; i < m * n; ++i) {
      T& result = c.at(i / n, i % n) *= beta;
      for (std::size_t term = 0; term < k; ++term) result -= 2 * a.at(i / n, term) * b.at(term, i % n);
    }
    REQUIRE(c.largest_error() == 0);
  }
}

TEST_CASE("views of one buffer may be multiplied unless the result meets an operand") {
  std::vector<float> values(256 * 256, 1);
  auto all = runtime->buffer(values);
  const auto block = [&](std::size_t row, std::size_t column) { return all.row_major(row * 256 + column, 256); };
  clsel::gemm(200, 200, 56, block(56, 0), block(0, 56), block(56, 56), -1, 1);
  CHECK(std::ranges::count(all.read(), -55.0F) == 200 * 200);
  check_says(refusal([&] { clsel::gemm(200, 200, 57, block(56, 0), block(0, 56), block(56, 56)); }), "overlaps A");
  check_says(refusal([&] { clsel::gemm(201, 9, 9, block(56, 0), block(0, 56), block(56, 56)); }),
             "its buffer has 65536");
  check_says(refusal([&] { clsel::gemm(9, 9, 9, all.row_major(0, 8), block(0, 56), block(56, 56)); }),
             "leading dimension of 8");
}

TEST_CASE_TEMPLATE("a triangular system is solved in every form", T, float, double) {
  std::mt19937 random(sizeof(T));
  for (int round = 0; round < 16; ++round) {
    const std::size_t m = random_side(random);
    const std::size_t n = random_side(random);
    const bool right = round % 2 == 1;
    const bool lower = round / 2 % 2 == 1;
    const bool unit = round / 4 % 2 == 1;
    INFO("round ", round, ": ", m, " by ", n);
    const std::size_t order = right ? n : m;
    Operand<T> a(order, order, random);
    Operand<T> b(m, n, random);
    Operand<T> x(m, n, random);
    for (T& value : a.values) value /= 1024;
    for (std::size_t i = 0; i < order; ++i) a.at(i, i) = 2;
    const auto entry = [&](std::size_t row, std::size_t column) -> T {
      return row == column && unit                                     ? 1
             : (lower != a.transposed ? row >= column : row <= column) ? a.at(row, column)
                                                                       : 0;
    };
    for (std::size_t i = 0; i < m * n; ++i) {
      T& sum = b.at(i / n, i % n) = 0;
      for (std::size_t j = 0; j < order; ++j)
        sum += (right ? x.at(i / n, j) * entry(j, i % n) : entry(i / n, j) * x.at(j, i % n)) / 4;
    }
    clsel::trsm(right ? CLSEL_RIGHT : CLSEL_LEFT, lower ? CLSEL_LOWER : CLSEL_UPPER, unit ? CLSEL_UNIT : CLSEL_NON_UNIT,
                m, n, a.upload(random), b.upload(random), 4);
    for (std::size_t i = 0; i < m * n; ++i) b.at(i / n, i % n) = x.at(i / n, i % n);
    REQUIRE(b.largest_error() < 200 * std::numeric_limits<T>::epsilon());
  }
}

// Nearly all of the buffer is never touched.
TEST_CASE("a product reaches beyond element 2^31") {
  constexpr std::size_t pitch = (std::size_t{1} << 24) + 64;
  const std::size_t best_room = runtime->devices().front().capacity_bytes;
  if (best_room < sizeof(float) * 130 * pitch) return;
  auto tall = runtime->distributed<float>(130 * pitch, 0);
  std::vector<float> row(8);
  for (std::size_t i = 0; i < 130; ++i) {
    std::iota(row.begin(), row.end(), static_cast<float>(i));
    tall.copy_in(i * pitch, row);
  }
  std::vector<float> ones(64, 1);
  clsel::gemm(130, 8, 8, tall.row_major(0, pitch), runtime->buffer(ones).row_major(), tall.row_major(8, pitch));
  for (const std::size_t i : {0, 127, 128, 129}) {
    tall.copy_out(i * pitch + 8, row);
    CHECK(row[7] == static_cast<float>(8 * i + 28));
  }
}

TEST_CASE("rows follow their table when it changes, and a halo wraps") {
  constexpr int count = 64;
  auto mark = runtime->kernel(R"(
    __kernel void mark(__global const int* starts, __global const int* ring, __global int* out) {
      const int i = get_global_id(0), n = get_global_size(0);
      for (int at = starts[i]; at < starts[i + 1]; ++at) out[at] = ring[(i + n - 1) % n] + ring[(i + 1) % n];
    })",
                              "mark");
  auto starts = runtime->zeros<int>(count + 1);
  auto ring = runtime->zeros<int>(count);
  auto out = runtime->zeros<int>(count * count);
  for (const bool rising : {true, false}) {
    std::vector<int> expected;
    const std::span table = starts.write();
    const std::span values = ring.write();
    for (int i = 0; i < count; ++i) values[i] = rising ? i + 1 : 7 * i + 3;
    for (int i = 0; i <= count; ++i) {
      table[i] = static_cast<int>(expected.size());
      if (i < count)
        expected.insert(expected.end(), rising ? i : count - i,
                        values[(i + count - 1) % count] + values[(i + 1) % count]);
    }
    mark.launch({count, 4}, clsel::read(starts).slice(1).halo(1), clsel::read(ring).slice(1).halo(1).wrap(),
                clsel::write(out).rows(starts));
    CHECK(std::ranges::equal(out.read(0, expected.size()), expected));
  }
}

// No page of it is ever touched.
TEST_CASE("a buffer that a host function owns is released after it") {
  const std::uint64_t most = runtime->devices()[0].capacity_bytes;
  for (int round = 0; round < 2; ++round) {
    runtime->on_host([owned = runtime->distributed<std::uint8_t>(most / 3 * 2, 0)] {});
    CHECK_NOTHROW(runtime->wait());
  }
}

// It leaves the runtime failed, so it comes last.
TEST_CASE("a host function that throws ends the work, and later ones are only freed") {
  auto x = runtime->zeros<int>(4);
  const auto held = std::make_shared<int>();
  const std::string said = refusal([&] {
    runtime->on_host([](auto) { throw std::runtime_error("no luck"); }, x.writing(0, 4));
    runtime->on_host([held](auto) { ++*held; }, x.reading(0, 4));
    runtime->wait();
  });
  check_says(said, "no luck");
  CHECK(*held == 0);
}

int main(int argc, char** argv) {
  try {
    clsel::Options options;
    options.rule = "all";
    clsel::Runtime opened(options);
    if (opened.served()) return 0;
    runtime = &opened;
    return doctest::Context(argc, argv).run();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
