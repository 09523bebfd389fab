#pragma once

#include "api/workload.hpp"
#include "schedule/forecast.hpp"

namespace clsel::command {

/// A node of a plan is one device, with the kernel time of each of the job's launches on it.
struct PlanNode {
  Device device;
  std::vector<double> launch_seconds;
};

struct JobPlan {
  std::vector<std::string> nodes;  ///< Device ids, most useful first.
  std::vector<double> makespans;   ///< With the first 1, 2, ... of them.
  std::vector<Bottleneck> bottlenecks;
  std::uint64_t best_nodes = 1;  ///< The fewest that come within 2% of the shortest makespan.
  std::uint64_t greedy_nodes = 1;
  std::vector<std::string> notes;  ///< Why launches stay on one device.
};

/// The workload's launches must have their local sizes.
JobPlan plan_job(const Workload& workload, std::uint64_t repeat, const std::vector<PlanNode>& nodes);

}  // namespace clsel::command
