#include "schedule/learner.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace clsel {
namespace {

// The last launch's weight in a learned rate, and the factor from which a launch counts as an outlier.
constexpr double theta = 0.6;
constexpr double outlier_ratio = 1.2;
constexpr std::uint64_t rounds_before_outliers = 3;
// Drift that is too gentle to count as an outlier must still wash out.
constexpr std::uint64_t rounds_remembered = 8;

void append(RateHistory& history, Effort effort) {
  const double keep = history.rounds > rounds_remembered ? 1 - 1.0 / rounds_remembered : 1;
  history.earlier = {keep * history.earlier.work + history.last.work,
                     keep * history.earlier.seconds + history.last.seconds};
  history.last = effort;
  history.outlier = {};
  ++history.rounds;
}

int side_of(double rate, double usual) {
  return rate > usual * outlier_ratio ? 1 : rate < usual / outlier_ratio ? -1 : 0;
}

bool valid(Effort effort) { return effort.work > 0 && effort.seconds > 0 && std::isnormal(effort.rate()); }

}  // namespace

double learned_rate(const RateHistory& history) {
  if (!valid(history.last)) return 0;
  if (!valid(history.earlier)) return history.last.rate();
  return (1 - theta) * history.earlier.rate() + theta * history.last.rate();
}

void record(RateHistory& history, Effort effort) {
  if (!valid(effort)) return;
  const double usual = learned_rate(history);
  const int side = history.rounds < rounds_before_outliers || usual == 0 ? 0 : side_of(effort.rate(), usual);
  if (side == 0) {
    append(history, effort);
  } else if (valid(history.outlier) && side_of(history.outlier.rate(), usual) == side) {
    history = {.earlier = history.outlier, .last = effort, .outlier = {}, .rounds = 2};
  } else {
    history.outlier = effort;
  }
}

std::vector<std::uint64_t> shares(std::span<const double> rates, std::uint64_t total, std::uint64_t round) {
  const auto known = static_cast<double>(std::ranges::count_if(rates, [](double rate) { return rate > 0; }));
  const double stand_in = known > 0 ? std::accumulate(rates.begin(), rates.end(), 0.0) / known : 1;
  const double sum = stand_in * static_cast<double>(rates.size());
  std::vector<std::uint64_t> counts;
  double cumulative = 0;
  std::uint64_t given = 0;
  for (const double rate : rates) {
    cumulative += rate > 0 ? rate : stand_in;
    const auto rounded = static_cast<std::uint64_t>(std::round(cumulative / sum * static_cast<double>(total)));
    const std::uint64_t boundary = counts.size() + 1 == rates.size() ? total : std::clamp(rounded, given, total);
    counts.push_back(boundary - given);
    given = boundary;
  }
  for (std::uint64_t& count : counts) {
    if (count != 0 || round % 8 != 0) continue;
    if (std::uint64_t& largest = *std::ranges::max_element(counts); largest > 1) {
      --largest;
      count = 1;
    }
  }
  return counts;
}

}  // namespace clsel
