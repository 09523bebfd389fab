#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <random>

#include "model/changes.hpp"
#include "model/compare.hpp"
#include "probes/power.hpp"
#include "refusal.hpp"

using namespace clsel;

TEST_CASE("changes travel as whole units, and reach only their limits") {
  std::mt19937 random(4);
  for (int round = 0; round < 200; ++round) {
    const std::uint64_t size = 1U << random() % 4;
    const ByteRange range{size * (random() % 9), size * (9 + random() % 3000)};
    std::vector<std::byte> before(range.end + 8, std::byte{7});
    std::vector<std::byte> after = before;
    std::vector<std::byte> merged(before.size(), std::byte{9});
    std::vector<std::byte> expected = merged;
    Region changed;
    for (std::uint64_t at = range.begin, odds = 1 + random() % 3 * 40; at < range.end; at += size) {
      if (random() % odds != 0) continue;
      after[at + random() % size] = std::byte{8};
      std::copy_n(&after[at], size, &expected[at]);
      changed.append({at, at + size});
    }
    std::string changes;
    find_changes(&before[range.begin], &after[range.begin], range, size, changes);
    CHECK(changes.size() <= changed.size() + record_head_bytes * (range.size() / size / block_units + 1));
    CHECK(subtract(changed, changed_region(changes, size, range)).empty());
    CHECK(changed_region(changes, size, {range.end, 2 * range.end}).empty());
    apply_changes(changes, size, range, &merged[range.begin]);
    REQUIRE(merged == expected);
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
