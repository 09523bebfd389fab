#include "schedule/uniform.hpp"

#include <algorithm>
#include <functional>
#include <queue>

namespace clsel {
namespace {

// Times that are equal in exact arithmetic must tie here too.
bool no_later(double a, double b) { return a <= b * (1 + 1e-9); }

}  // namespace

UniformRun simulate_uniform(const UniformCosts& costs, std::uint64_t nodes) {
  std::priority_queue<double, std::vector<double>, std::greater<>> free_at;
  UniformRun run;
  double now = 0;
  for (std::uint64_t chunk = 0; chunk < costs.chunks; ++chunk) {
    double end = 0;
    if (run.nodes_started < nodes && (free_at.empty() || !no_later(free_at.top(), now))) {
      ++run.nodes_started;
      now += costs.transfer_seconds;
      end = now + costs.first_seconds;
    } else {
      now = std::max(now, free_at.top());
      free_at.pop();
      end = now + costs.next_seconds;
    }
    free_at.push(end);
    run.seconds = std::max(run.seconds, end);
  }
  return run;
}

UniformPlan plan_uniform(const UniformCosts& costs, std::uint64_t nodes) {
  const UniformRun greedy = simulate_uniform(costs, nodes);
  UniformPlan plan{.makespans = {}, .best_nodes = 1, .greedy_nodes = greedy.nodes_started};
  for (std::uint64_t n = 1; n <= nodes; ++n) {
    plan.makespans.push_back(n < greedy.nodes_started ? simulate_uniform(costs, n).seconds : greedy.seconds);
    if (!no_later(plan.makespans[plan.best_nodes - 1], plan.makespans.back())) plan.best_nodes = n;
  }
  return plan;
}

}  // namespace clsel
