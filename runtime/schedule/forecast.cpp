#include "schedule/forecast.hpp"

#include <algorithm>
#include <numeric>

#include "model/tuning.hpp"

namespace clsel {
namespace {

// A device must deliver this part of what its rate promises, or starting it is not worth the risk.
constexpr double least_yield = 0.1;
// What each further rank of a broadcast adds to its time, as a share.
constexpr double chain_lag = 0.04;
// A link that is busy for this part of the time is the bottleneck.
constexpr double saturated_link_share = 0.99;

double period(const DeviceCost& cost) { return std::max(cost.layer_seconds + cost.guard_seconds, cost.link_seconds); }

double seconds_alone(const DeviceCost& cost, double layers) {
  const double work = layers * std::max(cost.layer_seconds, cost.link_seconds);
  return cost.ready_seconds + cost.link_setup_seconds + std::max(work, cost.least_seconds);
}

// Devices that each work from their ready time until the common end.
struct Crew {
  double rate = 0;
  double missed = 0;  // Layers that they would have done before they were ready.

  void add(double device_rate, double ready) {
    rate += device_rate;
    missed += device_rate * ready;
  }
};

// Running sums, so that trying one more device costs O(1).
struct Team {
  bool tree = false;
  Crew local;
  Crew remote;
  double link_load = 0;  // Seconds of the link that the remote crew wants in each second.
  double link_setup = 0;
  double relays = 0;
  double earliest_end = 0;

  void add(const DeviceCost& cost) {
    const double rate = 1 / period(cost);
    const bool linked = cost.link_seconds > 0 || cost.link_setup_seconds > 0;
    // Ranks pass whole buffers on, so the head's link carries them once, and each further rank lags a little.
    link_setup = std::max(link_setup, cost.link_setup_seconds);
    const double lag = cost.link_setup_seconds == 0 || tree ? 0 : chain_lag * relays++;
    const double ready = cost.ready_seconds + (1 + lag) * cost.link_setup_seconds;
    (linked ? remote : local).add(rate, ready);
    link_load += rate * cost.link_seconds;
    earliest_end = std::max(earliest_end, ready + cost.least_seconds);
  }

  double compute_bound(double layers) const {
    return (layers + local.missed + remote.missed) / (local.rate + remote.rate);
  }

  double link_bound(double layers) const {
    if (link_load == 0) return 0;
    const double link_rate = remote.rate / link_load;
    return (layers + local.missed + link_rate * link_setup) / (local.rate + link_rate);
  }

  double seconds(double layers) const { return std::max({compute_bound(layers), link_bound(layers), earliest_end}); }
};

Forecast conclude(std::span<const DeviceCost> costs, std::vector<std::size_t> devices, double layers) {
  Team team{costs.size() > tuning::longest_chain + 1};
  for (const std::size_t i : devices) team.add(costs[i]);
  Forecast forecast;
  forecast.seconds = devices.size() == 1 ? seconds_alone(costs[devices[0]], layers) : team.seconds(layers);
  for (const std::size_t i : devices) {
    forecast.rates.push_back(1 / period(costs[i]) / (costs[i].link_seconds > 0 ? std::max(1.0, team.link_load) : 1));
  }
  const double idle_share = 1 - layers / (team.local.rate + team.remote.rate) / team.seconds(layers);
  if (team.link_load >= saturated_link_share || team.link_setup > forecast.seconds / 2) {
    forecast.bottleneck = Bottleneck::link;
  } else if (idle_share > 0.5) {
    forecast.bottleneck = Bottleneck::start;
  }
  forecast.devices = std::move(devices);
  return forecast;
}

std::vector<std::size_t> by_usefulness(std::span<const DeviceCost> costs, double layers) {
  std::vector<std::pair<double, std::size_t>> keyed;
  keyed.reserve(costs.size());
  for (std::size_t i = 0; i < costs.size(); ++i) keyed.emplace_back(seconds_alone(costs[i], layers), i);
  std::sort(keyed.begin(), keyed.end());
  std::vector<std::size_t> order(costs.size());
  std::transform(keyed.begin(), keyed.end(), order.begin(), [](const auto& entry) { return entry.second; });
  return order;
}

}  // namespace

Forecast forecast_all(std::span<const DeviceCost> costs, double layers) {
  return conclude(costs, by_usefulness(costs, layers), layers);
}

Forecast forecast_best(std::span<const DeviceCost> costs, double layers) {
  const std::vector<std::size_t> order = by_usefulness(costs, layers);
  std::vector<std::size_t> chosen;
  std::vector<double> core_load;
  Team team{costs.size() > tuning::longest_chain + 1};
  for (const std::size_t i : order) {
    const DeviceCost& cost = costs[i];
    if (cost.core_pool >= core_load.size()) core_load.resize(cost.core_pool + 1);
    double& load = core_load[cost.core_pool];
    Team larger = team;
    larger.add(cost);
    if (!chosen.empty()) {
      if (cost.core_share > 0 && load + cost.core_share > tuning::most_core_share) continue;
      const double rate = larger.local.rate + larger.remote.rate;
      const double promised = layers / (team.local.rate + team.remote.rate) - layers / rate;
      if (team.seconds(layers) - larger.seconds(layers) < least_yield * promised) continue;
    }
    team = larger;
    load += cost.core_share;
    chosen.push_back(i);
  }
  if (team.seconds(layers) > (1 - tuning::least_gain_share) * seconds_alone(costs[order[0]], layers)) chosen.resize(1);
  return conclude(costs, std::move(chosen), layers);
}

}  // namespace clsel
