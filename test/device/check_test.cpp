// Right declarations pass CLSEL_CHECK=1 on one device, and damaged ones fail it with advice that leads back to them.

#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <clsel/clsel.hpp>
#include <random>

namespace {

// With HIDDEN, indices pass through a float, so that only a trial can tell where they lead.
constexpr const char* source = R"(
  #ifdef HIDDEN
  #define INDEX(i) (int)((float)(i) * one)
  #else
  #define INDEX(i) (i)
  #endif
  __kernel void smooth(__global const int* in, __global int* out, int rows, int width, int reach, int periodic,
                       int keeps, float one) {
    const int row = get_global_id(0);
    if (row >= rows) return;
    const int above = periodic ? (row + rows - reach) % rows : max(row - reach, 0);
    const int below = periodic ? (row + reach) % rows : min(row + reach, rows - 1);
    for (int x = 0; x < width; ++x) {
      const int at = INDEX(row * width + x);
      int sum = in[INDEX(above * width + x)] + 3 * in[INDEX(below * width + x)];
      if (keeps) sum += out[at];
      out[at] = sum;
    }
  }
)";

enum class Damage { none, narrower_halo, no_wrap, read_slice, written_slice, write_for_update, one_buffer_twice };

struct Case {
  int rows, width, reach, periodic, keeps;
};

std::string failure_of(const Case& own, Damage damage, bool hidden) {
  clsel::Runtime runtime;
  auto smooth = runtime.kernel(source, "smooth", hidden ? "-DHIDDEN" : "");
  std::mt19937 random(1);
  std::vector<int> first(static_cast<std::size_t>(own.rows) * own.width);
  for (int& value : first) value = static_cast<int>(random() % 1000);
  std::vector<int> second = first;
  const auto in = runtime.buffer(first);
  const auto other = runtime.buffer(second);
  const auto& out = damage == Damage::one_buffer_twice ? in : other;
  clsel::Use read = clsel::read(in)
                        .slice(own.width + (damage == Damage::read_slice ? 1 : 0))
                        .halo(own.reach - (damage == Damage::narrower_halo ? 1 : 0));
  if (own.periodic != 0 && damage != Damage::no_wrap) read = read.wrap();
  const clsel::Use written =
      (own.keeps != 0 && damage != Damage::write_for_update ? clsel::update(out) : clsel::write(out))
          .slice(own.width + (damage == Damage::written_slice ? 1 : 0));
  try {
    smooth.launch({(own.rows + 7U) / 8 * 8, 8}, read, written, own.rows, own.width, own.reach, own.periodic, own.keeps,
                  1.0F);
    runtime.finish();
  } catch (const clsel::Failure& failure) {
    CHECK(failure.status() == CLSEL_FAILED);
    return failure.what();
  }
  CHECK(runtime.summary(CLSEL_JSON).find(R"("untested": {})") != std::string::npos);
  return "";
}

std::string advice_for(const Case& own, Damage damage) {
  const std::string slice = " with slice " + std::to_string(own.width);
  const std::string halo = " halo " + std::to_string(own.reach);
  if (damage == Damage::one_buffer_twice) return "write to a second buffer";
  if (damage >= Damage::written_slice)
    return (own.keeps != 0 ? R"(declare it "update")" : R"(declare it "write")") + slice;
  return R"(declare it "read")" + slice + (own.periodic != 0 ? "," + halo + " and wrap" : " and" + halo);
}

}  // namespace

TEST_CASE("every harmful damage is caught") {
  for (unsigned seed = 0; seed < 42; ++seed) {
    std::mt19937 random(seed);
    const auto from = [&](int least, int most) { return least + static_cast<int>(random() % (most - least + 1)); };
    const auto damage = static_cast<Damage>(seed % 7);
    const bool hidden = seed / 7 % 2 == 1;
    // The last ones are too large for every work-item to be followed.
    const Case own{seed < 28 ? 8 * from(12, 60) : 8 * from(8000, 9000), from(1, 9), from(2, 5),
                   damage == Damage::no_wrap ? 1 : from(0, 1), damage == Damage::write_for_update ? 1 : from(0, 1)};
    const std::string failure = failure_of(own, damage, hidden);
    CAPTURE(seed);
    CAPTURE(failure);
    CHECK(failure.empty() == (damage == Damage::none));
    if (damage == Damage::none) continue;
    CHECK(failure.ends_with(advice_for(own, damage)));
    CHECK(failure.find(damage == Damage::written_slice || damage == Damage::write_for_update
                           ? "in smooth, argument 1 (out)"
                           : "in smooth, argument 0 (in)") != std::string::npos);
    CHECK(failure.find(" element ") != std::string::npos);
  }
}
