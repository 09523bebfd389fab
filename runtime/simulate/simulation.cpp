#include "simulate/simulation.hpp"

#include <algorithm>

namespace clsel {
namespace {

// A message of this size does not queue behind others on a link.
constexpr std::uint64_t short_message_bytes = 16 << 10;
constexpr double tick_seconds = 1;
// With nothing but ticks for so long, the engine has stalled.
constexpr double stalled_seconds = 600;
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

Simulation::Simulation(std::vector<SimulatedDevice> devices, const EngineOptions& options, Contents::Kernel kernel)
    : devices_(std::move(devices)),
      engine_(as_told(devices_), options),
      shares_folder_(!options.shared_folder.empty()),
      lanes_(devices_.size()) {
  const std::size_t executors = engine_.devices().executors();
  while (processes_.size() < executors) processes_.push_back({InstructionGraph(executors)});
  for (const DeviceId device : engine_.devices().ids()) pools_[engine_.devices()[device].cores.pool].push_back(device);
  if (kernel) contents_ = std::make_unique<Contents>(engine_.devices(), std::move(kernel));
}

template <class Work>
void Simulation::on_head(Work&& work) {
  const double start = head_clock ? head_clock() : 0;
  head_free_at_ = std::max(head_free_at_, now_);
  work(head_free_at_);
  std::vector<Order> orders;
  engine_.take_orders(orders);
  engine_.take_notices();
  if (head_clock) {
    for (const auto& [executor, command] : orders) encode(ToExecutor{0, executor, 0, command});
    const double seconds = head_clock() - start;
    head_seconds_ += seconds;
    head_free_at_ += seconds;
  }
  for (Order& order : orders) {
    double& arrival = processes_[index(order.executor)].ordered_at;
    arrival = std::max(arrival, over_link(head_executor, order.executor, 0, head_free_at_));
    agenda_.emplace(
        arrival, [this, order = std::move(order)]() mutable { carry_out(order.executor, std::move(order.command)); });
  }
}

BufferRef Simulation::add_buffer(std::uint64_t bytes, bool blank, Home home) {
  const BufferRef buffer{BufferId{++last_id_}, bytes, home};
  if (blank && contents_) contents_->blank.insert(buffer.id);
  engine_.add_buffer(buffer, {.blank = blank});
  return buffer;
}

KernelId Simulation::add_kernel(std::size_t parameter_count, KernelHistory history) {
  const KernelId id{++last_id_};
  parameter_counts_[id] = parameter_count;
  on_head([&](double) { engine_.add_kernel(id, KernelSource{.name = "kernel"}, std::move(history)); });
  run_until([&] { return !engine_.kernel(id).pending(); });
  return id;
}

void Simulation::launch(Launch launch, Completion* completion) {
  engine_.kernel(launch.kernel).settle(launch);
  if (const std::optional<Error> error = engine_.misfit(launch)) throw Error(*error);
  submit(std::make_shared<const Launch>(std::move(launch)), completion);
}

void Simulation::submit(Task task, Completion* completion) {
  on_head([&](double now) { engine_.submit(std::move(task), {completion}, now); });
}

void Simulation::read(BufferRef buffer) {
  submit(std::make_shared<const HostTask>(HostTask{{{{buffer, buffer.whole()}, true, false}}}));
}

bool Simulation::run_until(const std::function<bool()>& done) {
  for (double last_progress = now_; !done();) {
    const bool at_work = std::ranges::any_of(lanes_, [](const Lane& lane) { return !lane.jobs.empty(); });
    if (agenda_.empty() && (engine_.idle() || (!at_work && now_ > last_progress + stalled_seconds))) return false;
    if (agenda_.empty() || agenda_.begin()->first > next_tick_) {
      now_ = std::max(now_, next_tick_);
      next_tick_ = now_ + tick_seconds;
      on_head([&](double now) { engine_.tick(now, tick_seconds); });
      if (at_work) last_progress = now_;
      continue;
    }
    for (; !agenda_.empty() && agenda_.begin()->first <= next_tick_ && !done();) {
      const auto next = agenda_.extract(agenda_.begin());
      now_ = next.key();
      next.mapped()();
    }
  }
  return true;
}

// When a message that leaves at `start` has arrived, at the speed of the link of whichever end is not the head.
double Simulation::over_link(ExecutorId from, ExecutorId to, std::uint64_t bytes, double start) {
  const DeviceTable& table = engine_.devices();
  const LinkProfile& link = table[from != head_executor ? from : to].link;
  if (link.bytes_per_second == 0) return start;
  const double seconds = static_cast<double>(bytes) / link.bytes_per_second;
  double& out_free = links_[table[from].rank].out_free;
  double& in_free = links_[table[to].rank].in_free;
  if (bytes == 0) return start + link.latency_seconds / 2;
  out_free = std::max(out_free, start) + seconds;
  in_free = std::max(in_free, start) + seconds;
  // A short message slips in beside a long one, at the long one's expense.
  return (bytes > short_message_bytes ? std::max(out_free, in_free) : start + seconds) + link.latency_seconds / 2;
}

void Simulation::answer(ExecutorId executor, Event event) {
  double& arrival = processes_[index(executor)].answered_at;
  arrival = std::max(arrival, over_link(executor, head_executor, 0, now_));
  std::string encoded = head_clock ? encode(FromExecutor{0, executor, event}) : "";
  agenda_.emplace(arrival, [this, executor, event = std::move(event), encoded = std::move(encoded)]() mutable {
    on_head([&](double now) {
      engine_.handle(executor, encoded.empty() ? std::move(event) : std::get<FromExecutor>(decode(encoded)).event, now);
    });
  });
}

void Simulation::carry_out(ExecutorId executor, Command command) {
  Process& process = processes_[index(executor)];
  if (process.dead) return;
  const auto add = [&](Batches& given) {
    for (Batch& batch : given.batches) process.graph.add(std::move(batch));
  };
  const auto ping = [&](const Ping&) {
    process.graph.news().answers_ping = true;
    for (const DeviceId device : engine_.devices()[executor].devices) {
      const Lane& lane = lanes_[index(device)];
      if (!lane.jobs.empty() && lane.jobs.front().node != nullptr)
        process.graph.news().activities.push_back({device, lane.jobs.front().batch.id, lane.ended});
    }
  };
  const auto take = [&](Data& data) {
    if (data.batch < process.first_batch) return;
    const auto ready = process.receiving.extract({data.batch, data.tag});
    ready ? receive(executor, *ready.mapped(), data.bytes)
          : void(process.early[{data.batch, data.tag}] = std::move(data.bytes));
  };
  const auto drop = [&](DropPieces& wish) {
    if (contents_) contents_->drop(disk_of(executor), wish);
  };
  std::visit(Overloaded{add, ping, take, drop, [&](Build& wish) { build(wish); },
                        [&](Halt& wish) { halt(executor, wish); }, [](const auto&) {}},
             command);
  dispatch(executor);
}

void Simulation::build(const Build& build) {
  const SimulatedDevice& simulated = devices_[index(build.device)];
  Lane& lane = lanes_[index(build.device)];
  lane.free_at = std::max(lane.free_at, now_) + simulated.build_seconds;
  const KernelSignature signature{.parameters = std::vector<Parameter>(parameter_counts_.at(build.kernel)),
                                  .max_group_size = 1024,
                                  .shiftable = true};
  const Built built{build.device, build.kernel, "", signature,
                    simulated.device.facts.type == DeviceType::cpu ? 16U : 0U};
  agenda_.emplace(lane.free_at, [=, this] { answer(engine_.devices()[built.device].executor, built); });
}

void Simulation::halt(ExecutorId executor, const Halt& command) {
  Process& process = processes_[index(executor)];
  process.first_batch = command.next_batch;
  process.early.clear();
  for (const auto& [transfer, node] : std::exchange(process.receiving, {})) process.graph.stop(*node, false);
  for (const DeviceId device : engine_.devices()[executor].devices) {
    Lane& lane = lanes_[index(device)];
    lane.stopped = false;
    const bool overdue = std::ranges::count(command.overdue, device) > 0;
    if (overdue && lane.jobs.empty()) process.graph.news().awake.push_back(device);
    lane.overdue = overdue && !lane.jobs.empty();
    for (Job& job : lane.jobs) {
      job.skipped = overdue || &job != &lane.jobs.front();
      if (!overdue || job.node == nullptr) continue;
      const auto* run = std::get_if<Run>(job.instruction);
      const bool writes = run != nullptr && std::ranges::count(run->places, Residence::in_place, &Place::residence) > 0;
      if (writes && contents_) contents_->spoil(job.batch.launch.get(), *job.instruction);
      process.graph.stop(*std::exchange(job.node, nullptr), writes, writes);
    }
  }
  process.graph.halt(command.next_batch);
}

void Simulation::dispatch(ExecutorId executor) {
  Process& process = processes_[index(executor)];
  while (Node* node = process.graph.next_ready()) {
    const Instruction& instruction = node->instruction();
    if (const DeviceId* device = device_of(instruction)) {
      Lane& lane = lanes_[index(*device)];
      lane.jobs.push_back({lane.overdue ? nullptr : node, node->batch(), &instruction, now_});
      if (lane.jobs.size() == 1) start_job(*device);
      if (lane.overdue) process.graph.finish(*node);
    } else if (const auto* outward = std::get_if<Send>(&instruction)) {
      send(executor, *node, *outward);
    } else if (const auto* inward = std::get_if<Receive>(&instruction)) {
      const auto early = process.early.extract({node->batch().id, inward->tag});
      early ? receive(executor, *node, early.mapped())
            : void(process.receiving[{node->batch().id, inward->tag}] = node);
    } else {
      if (const auto* host = std::get_if<HostWork>(&instruction); host != nullptr && contents_)
        contents_->work_on_host(*host);
      if (const auto* end = std::get_if<Forget>(&instruction); end != nullptr && contents_)
        contents_->forget(executor, end->buffer.id);
      if (contents_) contents_->work_on_ram(executor, disk_of(executor), instruction);
      process.graph.finish(*node);
    }
  }
  process.graph.take_awaited();
  if (std::optional<Report> report = process.graph.take_report(now_)) answer(executor, std::move(*report));
}

void Simulation::send(ExecutorId executor, Node& node, const Send& instruction) {
  const auto& [buffer, region] = instruction.extent;
  Data data{node.batch().id, instruction.tag,
            contents_ ? pack(contents_->copy(ram_of(executor), buffer).data(), region) : ""};
  const bool cut =
      instruction.to != head_executor && std::ranges::any_of(engine_.devices()[executor].devices, [&](DeviceId device) {
        return executor != head_executor && shows(device, Kind::cut_link);
      });
  agenda_.emplace(over_link(executor, instruction.to, region.size(), now_) + (cut ? an_hour : 0),
                  [this, to = instruction.to, data = std::move(data)]() mutable { carry_out(to, std::move(data)); });
  processes_[index(executor)].graph.finish(node);
}

void Simulation::receive(ExecutorId executor, Node& node, const std::string& bytes) {
  const auto& [buffer, region] = std::get<Receive>(node.instruction()).extent;
  if (contents_)
    unpack(reinterpret_cast<const std::byte*>(bytes.data()), contents_->copy(ram_of(executor), buffer).data(), region);
  processes_[index(executor)].graph.finish(node);
}

bool Simulation::shows(DeviceId device, Kind fault) const {
  const SimulatedDevice& simulated = devices_[index(device)];
  return simulated.fault == fault && simulated.failing_instruction != 0 &&
         lanes_[index(device)].started >= simulated.failing_instruction;
}

ChunkTiming Simulation::time_job(DeviceId device, const Job& job) {
  const SimulatedDevice& simulated = devices_[index(device)];
  const double start = std::max(now_, lanes_[index(device)].free_at);
  const auto* run = std::get_if<Run>(job.instruction);
  double seconds = 0;
  if (run != nullptr) {
    const Launch& launch = *job.batch.launch;
    const double items = launch.range.work_items() * static_cast<double>(work_groups_in(launch.range, run->chunk)) /
                         static_cast<double>(launch.range.work_groups());
    const double alone = items * weight(launch, run->chunk) * simulated.item_seconds(start);
    double core_load = 0;
    for (const DeviceId other : pools_[engine_.devices()[device].cores.pool]) {
      const Lane& lane = lanes_[index(other)];
      const double beside =
          other == device
              ? 1
              : std::clamp((lane.free_at - start) * static_cast<double>(lane.jobs.size()) / alone, 0.0, 1.0);
      core_load += beside * engine_.devices()[other].cores.kernel_share;
    }
    seconds = simulated.device.profile.launch_seconds + alone * std::max(core_load, 1.0);
  }
  const double end = start + seconds - job.received;
  return {.kernel = {end - seconds, end}, .download = {end, end}, .busy_seconds = seconds};
}

void Simulation::start_job(DeviceId device) {
  Lane& lane = lanes_[index(device)];
  Job& job = lane.jobs.front();
  const bool works =
      std::holds_alternative<Run>(*job.instruction) || std::holds_alternative<Download>(*job.instruction);
  job.skipped = works && (job.skipped || lane.stopped);
  const bool counts = works && !job.skipped;
  const ChunkTiming timing = counts ? time_job(device, job) : ChunkTiming{};
  const bool first_to_fail = counts && ++lane.started == devices_[index(device)].failing_instruction;
  lane.free_at =
      std::max(now_, lane.free_at) + timing.busy_seconds + (first_to_fail && shows(device, Kind::hang) ? an_hour : 0);
  agenda_.emplace(lane.free_at, [=, this] { end_job(device, timing); });
}

void Simulation::kill(std::int32_t rank) {
  for (std::size_t i = 0; i < processes_.size(); ++i)
    processes_[i].dead = processes_[i].dead || engine_.devices()[executor_at(i)].rank == rank;
  agenda_.emplace(now_ + seconds_to_notice,
                  [=, this] { on_head([&](double now) { engine_.lose(rank, "a simulated death", now); }); });
}

// A job takes effect all at once, when the device is through with it.
void Simulation::end_job(DeviceId device, ChunkTiming timing) {
  const ExecutorId executor = engine_.devices()[device].executor;
  Process& process = processes_[index(executor)];
  Lane& lane = lanes_[index(device)];
  if (shows(device, Kind::death) && !process.dead) kill(engine_.devices()[executor].rank);
  if (process.dead) return lane.jobs.clear();
  const Job job = std::move(lane.jobs.front());
  lane.jobs.pop_front();
  ++lane.ended;
  const auto* run = std::get_if<Run>(job.instruction);
  const auto* download = std::get_if<Download>(job.instruction);
  const bool late = shows(device, Kind::late_error);
  const bool refused = run != nullptr && devices_[index(device)].refuses(*job.batch.launch);
  if (const auto* free = std::get_if<Free>(job.instruction); free != nullptr && contents_) contents_->free(*free);
  if (job.node == nullptr) {
    // It was given up.
  } else if (run == nullptr && download == nullptr) {
    process.graph.finish(*job.node);
  } else if (job.skipped) {
    process.graph.stop(*job.node, false);
  } else if (late || refused || shows(device, Kind::error)) {
    if (late && contents_) contents_->spoil(job.batch.launch.get(), *job.instruction);
    lane.stopped = !process.graph.halting();
    for (Job& later : lane.jobs) later.skipped = true;
    process.graph.news().failures.push_back({device, job.batch.id, "a simulated fault", refused && !late});
    process.graph.stop(*job.node, late);
  } else {
    Finished result{.timing = timing};
    if (contents_ && run != nullptr)
      result.partials = contents_->run(*job.batch.launch, *run, shows(device, Kind::wrong));
    if (contents_ && download != nullptr) contents_->download(*download);
    if (run != nullptr && !job.batch.timed) process.graph.add_stream_seconds(device, timing.busy_seconds);
    process.graph.finish(*job.node, std::move(result));
  }
  if (lane.jobs.empty() && std::exchange(lane.overdue, false)) process.graph.news().awake.push_back(device);
  if (!lane.jobs.empty()) start_job(device);
  dispatch(executor);
}

}  // namespace clsel
