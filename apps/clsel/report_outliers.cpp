#include <algorithm>
#include <map>

#include "command/report.hpp"

namespace clsel::command {
namespace {

// How far a device stands out: the ratio of its worst speed, or one of these.
constexpr double unusable_weight = 1e9;
constexpr double mild_weight = 1;

struct Oddities {
  double weight = 0;
  std::vector<std::string> lines;

  void add(double own_weight, std::string line) {
    weight = std::max(weight, own_weight);
    lines.push_back(std::move(line));
  }
};

void compare_speeds(const Report& report, const std::vector<std::size_t>& twins, std::vector<Oddities>& found) {
  std::map<std::string_view, std::vector<Speed>> all;
  for (const std::size_t i : twins) {
    for (const Speed& speed : speeds_of(report.survey.devices[i])) all[speed.name].push_back(speed);
  }
  for (auto& [name, speeds] : all) std::ranges::sort(speeds, {}, &Speed::cost);
  for (const std::size_t i : twins) {
    for (const Speed& speed : speeds_of(report.survey.devices[i])) {
      const std::vector<Speed>& speeds = all[speed.name];
      const Speed& median = speeds[(speeds.size() - 1) / 2];
      const double ratio = speed.cost / median.cost;
      if (ratio > suspicious_ratio) {
        found[i].add(ratio, fmt::format("{} is {:.1f} times slower than on its twins: {} against {}", speed.label,
                                        ratio, speed.text, median.text));
      }
    }
  }
}

void compare_drivers(const Report& report, const std::vector<std::size_t>& twins, std::vector<Oddities>& found) {
  std::map<std::string, std::size_t> counts;
  for (const std::size_t i : twins) ++counts[report.survey.devices[i].facts.driver_version];
  const auto& [usual, count] = *std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
  for (const std::size_t i : twins) {
    const std::string& own = report.survey.devices[i].facts.driver_version;
    if (own != usual && 2 * count > twins.size())
      found[i].add(mild_weight, fmt::format("its driver is {}, and most of its twins have {}", own, usual));
  }
}

}  // namespace

std::vector<Outlier> outliers(const Report& report) {
  const auto& devices = report.survey.devices;
  std::vector<Oddities> found(devices.size());
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const auto& [facts, profile] = std::tie(devices[i].facts, devices[i].profile);
    if (!facts.quarantine.empty()) found[i].add(unusable_weight, "it is quarantined: " + facts.quarantine);
    if (profile.unavailable) {
      found[i].add(mild_weight, profile.failure);
    } else if (!profile.failure.empty()) {
      found[i].add(unusable_weight, "it has failed: " + profile.failure);
    }
  }
  for (const std::vector<std::size_t>& twins : kinds_of(devices)) {
    compare_speeds(report, twins, found);
    compare_drivers(report, twins, found);
  }
  std::vector<Outlier> all;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    if (!found[i].lines.empty()) all.push_back({i, std::move(found[i].lines)});
  }
  std::ranges::stable_sort(all, std::greater(), [&](const Outlier& outlier) { return found[outlier.device].weight; });
  return all;
}

}  // namespace clsel::command
