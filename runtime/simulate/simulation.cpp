#include "simulate/simulation.hpp"

#include <algorithm>

namespace clsel {
namespace {

constexpr std::uint64_t short_message_bytes = 16 << 10;
constexpr double tick_seconds = 2;
constexpr double an_hour = 3600;
constexpr double seconds_to_notice = 8;

using Kind = SimulatedDevice::Fault;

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

Simulation::Simulation(std::vector<SimulatedDevice> devices, EngineOptions options, Contents::Kernel kernel)
    : devices_(std::move(devices)),
      states_(devices_.size()),
      cores_(core_use(as_told(devices_))),
      engine_(as_told(devices_), options) {
  for (std::size_t i = 0; i < devices_.size(); ++i) {
    pools_[cores_[i].pool].push_back(i);
    ids_[devices_[i].device.facts.id] = device_at(i);
  }
  if (kernel) contents_ = std::make_unique<Contents>(as_told(devices_), std::move(kernel));
}

BufferRef Simulation::add_buffer(std::uint64_t bytes) {
  const BufferRef buffer{BufferId{++last_id_}, bytes};
  engine_.add_buffer(buffer, 4096, false, now_);
  return buffer;
}

KernelId Simulation::add_kernel(std::size_t parameter_count, KernelHistory history) {
  const KernelId id{++last_id_};
  parameter_counts_[id] = parameter_count;
  engine_.add_kernel(id, {.name = "kernel"}, std::move(history), now_);
  run_until([&] { return !engine_.kernel(id).pending(); });
  return id;
}

void Simulation::launch(Launch launch) {
  engine_.kernel(launch.kernel).settle(launch);
  engine_.kernel(launch.kernel).require_fit(launch);
  engine_.submit(std::move(launch), now_);
}

void Simulation::read(BufferRef buffer) { engine_.submit(HostAccess{{buffer, buffer.whole()}, true, false}, now_); }

std::span<std::byte> Simulation::access(const HostAccess& access) {
  engine_.submit(access, now_);
  // What hung devices and cut links have held back arrives too, when it is long out of date.
  run_until([] { return false; });
  return contents_->program(access.extent.buffer);
}

void Simulation::run() {
  run_until([&] { return engine_.completed() == engine_.submitted(); });
}

void Simulation::run_until(const std::function<bool()>& done) {
  while (true) {
    for (const Chore& chore : engine_.take_chores()) {
      if (contents_) contents_->carry_out(chore);
    }
    for (Order& order : engine_.take_orders()) carry_out(std::move(order));
    if (agenda_.empty() || done()) return;
    if (agenda_.begin()->first > next_tick_) {
      now_ = std::max(now_, next_tick_);
      next_tick_ = now_ + tick_seconds;
      engine_.tick(now_);
      continue;
    }
    const auto next = agenda_.extract(agenda_.begin());
    now_ = next.key();
    next.mapped()();
  }
}

// When a message that leaves now has arrived, at the speed of the device's link.
double Simulation::over_link(DeviceId device, std::int32_t from, std::int32_t to, std::uint64_t bytes) {
  const LinkProfile& link = devices_[index(device)].device.link;
  if (link.bytes_per_second == 0) return now_;
  const double seconds = static_cast<double>(bytes) / link.bytes_per_second;
  double& out_free = links_[from].out_free;
  double& in_free = links_[to].in_free;
  out_free = std::max(out_free, now_) + seconds;
  in_free = std::max(in_free, now_) + seconds;
  // A short message slips in beside a long one, at the long one's expense.
  return (bytes > short_message_bytes ? std::max(out_free, in_free) : now_ + seconds) + link.latency_seconds / 2;
}

void Simulation::answer(DeviceId device, Event event, std::string bytes) {
  // One device's answers keep their order.
  double& arrival = states_[index(device)].answered_at;
  arrival = std::max(arrival, over_link(device, rank_of(device), 0, total_bytes(downloads_of(event))));
  agenda_.emplace(arrival, [this, device, event = std::move(event), bytes = std::move(bytes)]() mutable {
    if (contents_ && !states_[index(device)].abandoned) contents_->scatter(head_memory, downloads_of(event), bytes);
    engine_.handle(device, std::move(event), now_);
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

void Simulation::pass_on(DeviceId device, const Fetch& fetch, std::string bytes) {
  const DeviceId target = ids_.at(fetch.to_device);
  const Load load{fetch.attempt, fetch.extent, fetch.to_window};
  const double arrival = over_link(device, rank_of(device), fetch.to_rank, fetch.extent.range.size());
  agenda_.emplace(arrival + (shows(device, Kind::cut_link) ? an_hour : 0),
                  [this, target, load, bytes = std::move(bytes)] {
                    if (cancelled_.contains(load.attempt) || shows(target, Kind::death)) return;
                    if (contents_) contents_->load(target, load, bytes);
                    answer(target, Moved{load.attempt});
                  });
}

bool Simulation::shows(DeviceId device, Kind fault) const {
  const SimulatedDevice& simulated = devices_[index(device)];
  return simulated.fault == fault && simulated.failing_command != 0 &&
         states_[index(device)].commands >= simulated.failing_command;
}

// Returns whether a fault takes the place of the command.
bool Simulation::breaks(DeviceId device, const Command& command) {
  State& state = states_[index(device)];
  const AttemptId attempt = attempt_of(command);
  if (attempt == AttemptId{} || std::holds_alternative<Load>(command)) return shows(device, Kind::death);
  const bool first = ++state.commands == devices_[index(device)].failing_command;
  const bool hangs = first && shows(device, Kind::hang);
  const bool dies = shows(device, Kind::death);
  const bool spoils = first && (dies || shows(device, Kind::late_error));
  if (spoils && contents_) agenda_.emplace(state.free_at, [=, this] { contents_->spoil(device, command); });
  if (hangs) state.free_at += an_hour;
  if (dies && first)
    agenda_.emplace(state.free_at + seconds_to_notice, [=, this] { engine_.lose(device, "a simulated death", now_); });
  if (!shows(device, Kind::error) && !shows(device, Kind::late_error)) return dies;
  agenda_.emplace(state.free_at, [=, this] { answer(device, Failed{attempt, "a simulated fault", false, spoils}); });
  return true;
}

void Simulation::carry_out(Order order) {
  if (std::holds_alternative<Abandon>(order.command)) states_[index(order.device)].abandoned = true;
  double& arrival = states_[index(order.device)].ordered_at;
  arrival =
      std::max(arrival, over_link(order.device, 0, rank_of(order.device), total_bytes(uploads_of(order.command))));
  agenda_.emplace(arrival, [this, order = std::move(order)] { begin(order.device, order.command); });
}

// A command takes effect all at once, when the device is through with it.
void Simulation::begin(DeviceId device, const Command& command) {
  const SimulatedDevice& simulated = devices_[index(device)];
  State& state = states_[index(device)];
  state.free_at = std::max(now_, state.free_at);
  const auto then = [&](std::function<void()> effect) {
    agenda_.emplace(state.free_at, [&state, local = rank_of(device) == 0, effect = std::move(effect)] {
      if (!local || !state.abandoned) effect();
    });
  };
  const AttemptId attempt = attempt_of(command);
  if (const auto* cancel = std::get_if<Cancel>(&command)) cancelled_.insert(cancel->load);
  if (breaks(device, command)) return;
  if (const auto* load = std::get_if<Load>(&command)) {
    if (contents_) contents_->load(device, *load, contents_->gather(head_memory, {load->extent}));
    return answer(device, Moved{attempt});
  }
  const auto on_build = [&](const Build& build) {
    state.free_at += simulated.build_seconds;
    const KernelSignature signature{.parameters = std::vector<Parameter>(parameter_counts_.at(build.kernel)),
                                    .max_group_size = 1024,
                                    .shiftable = true};
    const Built built{build.kernel, "", signature, simulated.device.facts.type == DeviceType::cpu ? 16U : 0U};
    then([=, this] { answer(device, built); });
  };
  const auto on_runs = [&](std::span<const Run> runs) {
    Finished event{attempt, {}, runs.back().downloads};
    double busy_seconds = 0;
    for (const Run& run : runs) busy_seconds += (event.timing = work(device, run, now_)).busy_seconds;
    event.timing.busy_seconds = busy_seconds;
    then([this, device, wrong = shows(device, Kind::wrong), event = std::move(event),
          kept = contents_ ? std::vector(runs.begin(), runs.end()) : std::vector<Run>{}]() mutable {
      std::string bytes;
      for (const Run& run : kept) bytes = contents_->run(device, run, wrong, event);
      answer(device, std::move(event), std::move(bytes));
    });
  };
  const auto on_fetch = [&](const Fetch& fetch) {
    then([=, this] {
      std::string bytes = contents_ ? contents_->gather(memory_of(device), {fetch.extent}) : "";
      fetch.to_device.empty() ? answer(device, Moved{attempt, {fetch.extent}}, std::move(bytes))
                              : pass_on(device, fetch, std::move(bytes));
    });
  };
  const auto on_evict = [&](const Evict& evict) {
    if (contents_) then([=, this] { contents_->evict(device, evict.buffer); });
  };
  std::visit(Overloaded{on_build,
                        [&](const Run& run) {
                          on_runs({&run, 1});
                        },
                        [&](const Batch& batch) { on_runs(batch.runs); }, on_fetch, on_evict,
                        [&](const Pin&) { then([=, this] { answer(device, Moved{attempt}); }); }, [](const auto&) {}},
             command);
}

}  // namespace clsel
