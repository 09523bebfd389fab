#include "simulate/simulation.hpp"

#include <algorithm>

namespace clsel {
namespace {

constexpr std::uint64_t short_message_bytes = 16 << 10;

std::vector<Device> as_told(const std::vector<SimulatedDevice>& devices) {
  std::vector<Device> told(devices.size());
  std::ranges::transform(devices, told.begin(), &SimulatedDevice::device);
  return told;
}

}  // namespace

SimulatedDevice simulated_device(std::size_t number, double item_seconds, std::int32_t rank, double link_rate) {
  Device device;
  DeviceFacts& facts = device.facts;
  facts.id = facts.name = fmt::format("device-{}", number);
  facts.host = fmt::format("host-{}", rank);
  facts.rank = rank;
  facts.compute_units = 1;
  facts.cores = {static_cast<std::int32_t>(number)};
  facts.memory_bytes = facts.max_allocation_bytes = facts.local_memory_bytes = std::uint64_t{1} << 50;
  facts.max_group_size = 1024;
  facts.max_local = {1024, 1024, 1024};
  device.profile = {.t_kernel = item_seconds * 1e6, .t_exchange = 5e-3, .launch_seconds = 20e-6};
  if (rank != 0) device.link = {100e-6, link_rate};
  return {device, [item_seconds](double) { return item_seconds; }};
}

Simulation::Simulation(std::vector<SimulatedDevice> devices, EngineOptions options)
    : devices_(std::move(devices)),
      states_(devices_.size()),
      cores_(core_use(as_told(devices_))),
      engine_(as_told(devices_), options) {
  for (std::size_t i = 0; i < devices_.size(); ++i) pools_[cores_[i].pool].push_back(i);
}

BufferRef Simulation::add_buffer(std::uint64_t bytes) {
  const BufferRef buffer{BufferId{++last_id_}, bytes};
  engine_.add_buffer(buffer, 4096);
  return buffer;
}

KernelId Simulation::add_kernel(std::size_t parameter_count, KernelHistory history) {
  const KernelId id{++last_id_};
  parameter_counts_[id] = parameter_count;
  engine_.add_kernel(id, {.name = "kernel"}, std::move(history));
  run();
  return id;
}

void Simulation::launch(Launch launch) {
  engine_.kernel(launch.kernel).prepare(launch);
  engine_.submit(std::move(launch), now_);
}

void Simulation::read(BufferRef buffer) { engine_.submit(HostAccess{{buffer, buffer.whole()}, true, false}, now_); }

void Simulation::run() {
  while (true) {
    for (const Order& order : engine_.take_orders()) carry_out(order);
    if (agenda_.empty()) return;
    const auto next = agenda_.extract(agenda_.begin());
    now_ = next.key();
    next.mapped()();
  }
}

double Simulation::over_link(DeviceId device, double& free_at, double start, std::uint64_t bytes) const {
  const LinkProfile& link = devices_[index(device)].device.link;
  if (link.bytes_per_second == 0) return start;
  const double seconds = static_cast<double>(bytes) / link.bytes_per_second;
  free_at = std::max(free_at, start) + seconds;
  // A short message slips in beside a long one, at the long one's expense.
  return (bytes > short_message_bytes ? free_at : start + seconds) + link.latency_seconds / 2;
}

void Simulation::answer(DeviceId device, double time, std::uint64_t bytes, Event event) {
  agenda_.emplace(time, [this, device, bytes, event = std::move(event)] {
    // One device's answers keep their order.
    double& arrival = states_[index(device)].answered_at;
    arrival = std::max(arrival, over_link(device, link_in_free_, now_, bytes));
    agenda_.emplace(arrival, [this, device, event] { engine_.handle(device, event, now_); });
  });
}

ChunkTiming Simulation::work(DeviceId device, const Run& run, double arrival) {
  const SimulatedDevice& simulated = devices_[index(device)];
  State& state = states_[index(device)];
  const double start = std::max(arrival, state.free_at);
  double core_load = 0;
  for (const std::size_t other : pools_[cores_[index(device)].pool]) {
    if (other == index(device) || states_[other].free_at > start) core_load += cores_[other].kernel_share;
  }
  const NdRange& range = run.launch.range;
  const double items = range.work_items() * static_cast<double>(run.chunk.count) / static_cast<double>(range.layers());
  const double seconds = simulated.device.profile.launch_seconds +
                         items * weight(run.chunk) * simulated.item_seconds(start) * std::max(core_load, 1.0);
  state.free_at = start + seconds;
  const double end = state.free_at - arrival;
  return {.kernel = {end - seconds, end}, .download = {end, end}, .busy_seconds = seconds};
}

void Simulation::carry_out(const Order& order) {
  const DeviceId device = order.device;
  const SimulatedDevice& simulated = devices_[index(device)];
  State& state = states_[index(device)];
  const auto* run = std::get_if<Run>(&order.command);
  const double arrival = over_link(device, link_out_free_, now_, run != nullptr ? total_bytes(run->uploads) : 0);
  if (run != nullptr) ++state.chunks;
  const bool broken = simulated.failing_chunk != 0 && state.chunks >= simulated.failing_chunk;
  const double start = std::max(arrival, state.free_at);

  if (const auto* build = std::get_if<Build>(&order.command)) {
    state.free_at = start + simulated.build_seconds;
    const KernelSignature signature{.parameters = std::vector<Parameter>(parameter_counts_.at(build->kernel)),
                                    .max_group_size = 1024};
    answer(device, state.free_at, 0,
           Built{build->kernel, "", signature, simulated.device.facts.type == DeviceType::cpu ? 16U : 0U});
  } else if (broken && !std::holds_alternative<Forget>(order.command)) {
    state.free_at = start;
    answer(device, start, 0, Failed{run != nullptr ? run->attempt : AttemptId{}, "a simulated fault"});
  } else if (run != nullptr) {
    const ChunkTiming timing = work(device, *run, arrival);
    answer(device, state.free_at, total_bytes(run->downloads), Finished{run->attempt, timing, run->downloads});
  } else if (const auto* fetch = std::get_if<Fetch>(&order.command)) {
    state.free_at = start;
    answer(device, start, total_bytes(fetch->downloads), Fetched{fetch->downloads});
  }
}

}  // namespace clsel
