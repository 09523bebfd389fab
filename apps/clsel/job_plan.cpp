#include "command/job_plan.hpp"

#include <algorithm>
#include <numeric>

#include "model/tuning.hpp"
#include "schedule/estimates.hpp"
#include "simulate/simulation.hpp"

namespace clsel::command {
namespace {

struct LaunchCosts {
  double layers = 0;
  std::vector<DeviceCost> nodes;
};

// The engine's own view of each launch, with all data at the head. A launch that stays whole has one layer.
std::vector<LaunchCosts> costs_of(const Workload& workload, const std::vector<PlanNode>& nodes) {
  std::vector<SimulatedDevice> devices;
  devices.reserve(nodes.size());
  for (const PlanNode& node : nodes) devices.push_back({node.device});
  Simulation simulation(devices, {.scheduler = Scheduler::greedy});
  std::vector<BufferRef> buffers;
  buffers.reserve(workload.buffers.size());
  for (const auto bytes : workload.buffers) buffers.push_back(simulation.add_buffer(bytes.size()));

  std::vector<LaunchCosts> all;
  for (Launch launch : workload.launches) {
    launch.kernel = simulation.add_kernel(launch.arguments.size());
    rebind(launch, buffers);
    const std::uint64_t layers = reasons_whole(launch).empty() ? launch.range.layers() : 1;
    LaunchCosts costs{static_cast<double>(layers), {}};
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      const Candidate candidate = simulation.engine().describe(launch, device_at(i));
      const double kernel_seconds = nodes[i].launch_seconds[all.size()] / costs.layers;
      costs.nodes.push_back(cost_at_start(candidate, with_copies(candidate, kernel_seconds), kernel_seconds));
    }
    all.push_back(std::move(costs));
  }
  return all;
}

// On the given nodes, or on as many of them as there are layers. Devices that share cores share their speed.
Forecast forecast_on(const LaunchCosts& launch, std::span<const std::size_t> nodes, bool first_round) {
  nodes = nodes.first(std::min(nodes.size(), static_cast<std::size_t>(launch.layers)));
  std::map<std::size_t, double> core_load;
  for (const std::size_t i : nodes) core_load[launch.nodes[i].core_pool] += launch.nodes[i].core_share;
  std::vector<DeviceCost> costs;
  for (const std::size_t i : nodes) {
    DeviceCost& cost = costs.emplace_back(launch.nodes[i]);
    cost.layer_seconds *= std::max(1.0, core_load[cost.core_pool]);
    if (!first_round) cost.link_setup_seconds = 0;
  }
  return forecast_all(costs, launch.layers);
}

}  // namespace

JobPlan plan_job(const Workload& workload, std::uint64_t repeat, const std::vector<PlanNode>& nodes) {
  const std::vector<LaunchCosts> launches = costs_of(workload, nodes);
  const auto predict = [&](std::span<const std::size_t> used) {
    Forecast total;
    double longest = 0;
    for (const LaunchCosts& launch : launches) {
      const Forecast first = forecast_on(launch, used, true);
      const Forecast later = repeat > 1 ? forecast_on(launch, used, false) : first;
      const double later_seconds = static_cast<double>(repeat - 1) * later.seconds;
      total.seconds += first.seconds + later_seconds;
      if (first.seconds + later_seconds <= longest) continue;
      longest = first.seconds + later_seconds;
      total.bottleneck = (later_seconds > first.seconds ? later : first).bottleneck;
    }
    return total;
  };

  std::vector<std::size_t> order(nodes.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<double> alone(nodes.size());
  for (const std::size_t& i : order) alone[i] = predict({&i, 1}).seconds;
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return alone[i]; });

  JobPlan plan;
  for (std::size_t count = 1; count <= nodes.size(); ++count) {
    const Forecast forecast = predict(std::span(order).first(count));
    plan.nodes.push_back(nodes[order[count - 1]].device.facts.id);
    plan.makespans.push_back(forecast.seconds);
    plan.bottlenecks.push_back(forecast.bottleneck);
  }
  const double shortest = std::ranges::min(plan.makespans);
  while (plan.makespans[plan.best_nodes - 1] * (1 - tuning::least_gain_share) > shortest) ++plan.best_nodes;
  plan.greedy_nodes =
      std::min(nodes.size(), static_cast<std::size_t>(std::ranges::max(launches, {}, &LaunchCosts::layers).layers));
  for (const Launch& launch : workload.launches) {
    for (const Reason& reason : reasons_whole(launch)) {
      plan.notes.push_back(fmt::format("{} runs on one device: {}",
                                       workload.kernels[static_cast<std::size_t>(launch.kernel)].name,
                                       describe(reason)));
    }
  }
  return plan;
}

}  // namespace clsel::command
