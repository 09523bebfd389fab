#include "opencl/source.hpp"

#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <fstream>

#include "model/compare.hpp"
#include "probes/power.hpp"
#include "refusal.hpp"

using namespace clsel;

TEST_CASE("a prelude defines only what the source may use") {
  const NdRange range{1, {64, 1, 1}, {8, 1, 1}, {}, 0};
  NdRange larger = range;
  larger.global[0] = 128;
  CHECK(prelude(scan({.source = "x = get_global_id(0); // get_group_id"}), range).empty());
  const SourceTraits groups = scan({.options = "-DGROUP=get_group_id(0)"});
  check_says(prelude(groups, range), "#define get_group_id");
  CHECK(prelude(groups, range) == prelude(groups, larger));
  CHECK(scan({.source = "get_num_\\\ngroups(0)"}).num_groups);
  CHECK(scan({.source = "#define GET(x) get_##x"}).global_size);
  CHECK(scan({.source = "printf(\"//\"); get_global_offset(0);"}).global_offset);
}

TEST_CASE("wide alignment is assumed only where a pointer may need it") {
  CHECK(scan({.source = "float8 f(float8 x) { float8 y = (float8)(1); return convert_float8(x); }"}).alignment == 16);
  for (const char* source : {"__global float8 *p", "float8 const* p", "(__global float16*)p",
                             "#define T double4\nT* p;", "struct S { float8 x; };", "KERNEL(float8)"}) {
    CHECK_MESSAGE(scan({.source = source}).alignment == 128, source);
  }
}

TEST_CASE("results are compared within rounding, and no further") {
  const auto differs = [](const std::vector<float>& actual, const std::vector<float>& expected,
                          ElementType type = ElementType::float32) {
    return difference(type, std::as_bytes(std::span(actual)), std::as_bytes(std::span(expected)), 0).value_or("same");
  };
  CHECK(differs({1.00001F, 1e-7F, 2, NAN}, {1, -1e-7F, 2, -NAN}) == "same");
  check_says(differs({1, 1.01F, 1, 1e30F}, {1, 1, 1, 1e30F}), "element 1");
  check_says(differs({NAN}, {1}), "1 of 1");
  check_says(differs({1}, {INFINITY}), "1 of 1");
  check_says(differs({1.0000001F}, {1}, ElementType::int32), "1 of 1");
}

TEST_CASE("power is read from a card's hwmon folder") {
  const auto root = std::filesystem::temp_directory_path() / ("clsel-hwmon-" + std::to_string(getpid()));
  std::filesystem::create_directories(root / "0000:03:00.0/hwmon/hwmon2");
  std::ofstream(root / "0000:03:00.0/hwmon/hwmon2/power1_average") << "187000000\n";
  const auto sensor = probes::find_power_sensor({.pci = "0000:03:00.0"}, root);
  CHECK((sensor ? sensor->watts() : 0) == doctest::Approx(187));
  CHECK_FALSE(probes::find_power_sensor({.pci = "0000:04:00.0"}, root).has_value());
  std::filesystem::remove_all(root);
}
