#pragma once

#include <cstdint>
#include <vector>

namespace clsel {

/// Equal chunks on equal nodes. A node's first chunk costs a transfer, which blocks the head, and then
/// `first_seconds`; each later one costs `next_seconds`.
struct UniformCosts {
  std::uint64_t chunks = 0;
  double transfer_seconds = 0;
  double first_seconds = 0;
  double next_seconds = 0;
};

struct UniformRun {
  double seconds = 0;
  std::uint64_t nodes_started = 0;
};

/// Simulates a head that prefers an idle started node, and else starts a new one while it may.
UniformRun simulate_uniform(const UniformCosts& costs, std::uint64_t nodes);

struct UniformPlan {
  std::vector<double> makespans;  ///< For 1, 2, ... nodes.
  std::uint64_t best_nodes = 0;   ///< The fewest that reach the shortest makespan.
  std::uint64_t greedy_nodes = 0;
};

UniformPlan plan_uniform(const UniformCosts& costs, std::uint64_t nodes);

}  // namespace clsel
