#include <doctest/doctest.h>

#include <random>

#include "schedule/closed_form.hpp"
#include "schedule/forecast.hpp"
#include "schedule/learner.hpp"

using namespace clsel;
using doctest::Approx;

TEST_CASE("the five published schedules") {
  const std::vector<std::tuple<UniformCosts, std::vector<double>, std::uint64_t, std::uint64_t>> cases{
      {{12, 1.6, 1.2, 1}, {13.8, 9.2, 8.0, 8.4, 9.2, 9.2}, 3, 5},
      {{9, 1.6, 1.6, 4.0 / 3}, {13.0 + 13.0 / 15, 8.8, 7.0 + 11.0 / 15, 8, 8, 8}, 3, 4},
      {{9, 1, 1, 1}, {10, 6, 5, 5}, 3, 4},
      {{17, 1, 1.8, 1.5}, {26.8, 14.8, 11.3, 10, 9.5, 9, 9, 9.8}, 6, 8},
      {{6, 1, 2.5, 0.25}, {4.75, 4.5, 5.5, 6.5}, 2, 4}};
  for (const auto& [costs, makespans, best, greedy] : cases) {
    const UniformPlan plan = plan_uniform(costs, makespans.size());
    for (std::size_t i = 0; i < makespans.size(); ++i) CHECK(plan.makespans[i] == Approx(makespans[i]));
    CHECK(plan.best_nodes == best);
    CHECK(plan.greedy_nodes == greedy);
  }
}

TEST_CASE("the closed form equals the simulation wherever it claims to") {
  std::mt19937 random(3);
  int exact_below_greedy = 0;
  for (int round = 0; round < 20000; ++round) {
    const double next = static_cast<double>(1 + random() % 40) / 8;
    const UniformCosts costs{1 + random() % 80, 1, next + static_cast<double>(random() % 10) / 8, next};
    const std::uint64_t nodes = 1 + random() % 12;
    REQUIRE(closed_form_greedy_nodes(costs) == simulate_uniform(costs, 1000).nodes_started);
    if (!closed_form_is_exact(costs, nodes)) continue;
    INFO(costs.chunks, " ", costs.first_seconds, " ", costs.next_seconds, " ", nodes);
    REQUIRE(closed_form_seconds(costs, nodes) == Approx(simulate_uniform(costs, nodes).seconds));
    exact_below_greedy += nodes < closed_form_greedy_nodes(costs) ? 1 : 0;
  }
  CHECK(exact_below_greedy > 1000);
  CHECK_FALSE(closed_form_is_exact({6, 1, 2.5, 0.25}, 2));
}

TEST_CASE("a forecast adds rates, and leaves out what would not help") {
  const DeviceCost local{.layer_seconds = 1};
  CHECK(forecast_best(std::vector{local, DeviceCost{.layer_seconds = 3}}, 100).seconds == Approx(75));
  CHECK(forecast_best(std::vector{local, DeviceCost{.layer_seconds = 300}}, 100).devices.size() == 1);
  CHECK(forecast_best(std::vector{local, DeviceCost{.layer_seconds = 1, .ready_seconds = 99}}, 100).devices.size() ==
        1);
  CHECK(forecast_best(std::vector<DeviceCost>(2, {.layer_seconds = 1, .core_share = 1}), 100).devices.size() == 1);

  // Two remote devices fill the link.
  std::vector<DeviceCost> cluster(9, {.layer_seconds = 1, .link_seconds = 0.5});
  cluster[0] = local;
  const Forecast forecast = forecast_best(cluster, 300);
  CHECK(forecast.devices.size() == 3);
  CHECK(forecast.seconds == Approx(100));
  CHECK(forecast.bottleneck == Bottleneck::link);
}

namespace {

double rate_after(const std::vector<Effort>& rounds) {
  RateHistory history;
  for (const Effort& effort : rounds) record(history, effort);
  return learned_rate(history);
}

}  // namespace

TEST_CASE("the published learned rates") {
  CHECK(rate_after({}) == 0);
  CHECK(rate_after({{0, 0}, {50, 5}}) == Approx(10));
  CHECK(rate_after({{60, 2}, {90, 3}, {90, 3}}) == Approx(30));
  CHECK(rate_after({{60, 6}, {30, 3}, {30, 3}}) == Approx(10));
  CHECK(rate_after({{60, 2}, {90, 3}, {90, 9}}) == Approx(18));
  CHECK(shares(std::vector{18.0, 10.0}, 10000, 1) == std::vector<std::uint64_t>{6429, 3571});
}

TEST_CASE("a lone spike is ignored, and a lasting change replaces the history") {
  std::vector<Effort> rounds(100, {30, 1});
  rounds.push_back({10, 1});
  CHECK(rate_after(rounds) == Approx(30));
  rounds.push_back({10, 1});
  CHECK(rate_after(rounds) == Approx(10));
}

TEST_CASE("shares start even, and a starved device is fed now and then") {
  CHECK(shares(std::vector{0.0, 0.0, 0.0}, 9, 0) == std::vector<std::uint64_t>{3, 3, 3});
  CHECK(shares(std::vector{1000.0, 1.0}, 10, 7) == std::vector<std::uint64_t>{10, 0});
  CHECK(shares(std::vector{1000.0, 1.0}, 10, 8) == std::vector<std::uint64_t>{9, 1});
}
