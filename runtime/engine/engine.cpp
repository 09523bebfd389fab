#include "engine/engine.hpp"

#include <algorithm>

#include "engine/costs.hpp"

namespace clsel {

Engine::Engine(const std::vector<Device>& devices, EngineOptions options) : options_(options), roster_(devices) {
  roster_.tracing = options.trace;
}

KernelState& Engine::add_kernel(KernelId id, KernelSource source, KernelHistory history) {
  const bool everywhere = options_.scheduler != Scheduler::adaptive;
  Kernel kernel{.state = KernelState(id, std::move(source), std::move(history), roster_, everywhere)};
  return kernels_.emplace(id, std::move(kernel)).first->second.state;
}

std::uint64_t Engine::submit(Operation operation, double now) {
  if (failure_) return ++completed_;
  const auto* access = std::get_if<HostAccess>(&operation);
  const bool reads = access != nullptr && access->reads;
  queue_.push_back(std::move(operation));
  const std::uint64_t ticket = submitted();
  if (reads) ++reads_queued_;
  if (reads && run_) run_->want(wanted_next());
  advance(now);
  return ticket;
}

void Engine::handle(DeviceId device, const Event& event, double now) {
  try {
    dispatch(device, event, now);
  } catch (const Error& error) {
    abort(error);
  }
  advance(now);
}

void Engine::dispatch(DeviceId device, const Event& event, double now) {
  if (const auto* built = std::get_if<Built>(&event)) {
    if (built->device_failed) mark_failed(device, built->error);
    Roster::Member& member = roster_.members[index(device)];
    if (built->error.empty() && member.device.facts.rank == 0) member.in_place_alignment = built->in_place_alignment;
    if (const auto kernel = kernels_.find(built->kernel); kernel != kernels_.end())
      kernel->second.state.built(device, *built);
    if (run_) run_->resume(now);
    return;
  }
  --roster_.unanswered;
  if (failure_) return;
  if (const auto* finished = std::get_if<Finished>(&event)) return run_->finished(*finished, now);
  if (const auto* fetched = std::get_if<Fetched>(&event)) {
    memories_.fetched(device, *fetched, now);
  } else {
    const auto& failed = std::get<Failed>(event);
    if (failed.bad_input) throw Error(Fault::bad_input, failed.error);
    mark_failed(device, failed.error);
    if (run_) run_->failed(device, failed, now);
  }
  if (run_) run_->resume(now);
}

void Engine::mark_failed(DeviceId device, const std::string& error) {
  DeviceSummary& tally = roster_.tally(device);
  if (std::exchange(tally.failed, true)) return;
  tally.note = error;
  memories_.lose(device);
}

void Engine::abort(const Error& error) {
  if (!failure_) failure_ = error;
  run_.reset();
  completed_ += queue_.size();
  queue_.clear();
}

void Engine::advance(double now) {
  try {
    if (!queue_.empty()) set_busy(true, now);
    while (!queue_.empty() && std::visit([&](const auto& next) { return advance(next, now); }, queue_.front())) {
      queue_.pop_front();
      ++completed_;
    }
  } catch (const Error& error) {
    abort(error);
  }
  if (queue_.empty()) set_busy(false, now);
}

bool Engine::advance(const Launch& launch, double now) {
  while (!run_ || run_->untouched_and_stuck()) {
    placement_ = place(launch);
    run_start_ = now;
    run_ = std::make_unique<LaunchRun>(launch, options_.scheduler, std::move(placement_.work), kernel(launch.kernel),
                                       roster_, memories_);
    run_->want(wanted_next());
    run_->start(now);
  }
  if (run_->stuck()) {
    const auto culprit = std::ranges::find(roster_.summary.devices, true, &DeviceSummary::failed);
    fail(Fault::failed, "no device is left to finish {}; {} ({}) failed: {}", kernel(launch.kernel).source().name,
         culprit->name, culprit->id, culprit->note);
  }
  if (!run_->done() || memories_.fetching()) return false;
  conclude(launch, now);
  return true;
}

bool Engine::advance(const HostAccess& access, double now) {
  if (access.reads && !memories_.bring_to_head(access.extent, now)) return false;
  if (access.reads) --reads_queued_;
  if (access.writes) memories_.coherence.wrote(access.extent, head_memory);
  return true;
}

bool Engine::advance(const Forget& forget, double /*now*/) {
  std::visit(Overloaded{[&](BufferId id) { memories_.remove(id); }, [&](KernelId id) { kernels_.erase(id); }},
             forget.what);
  for (std::size_t i = 0; i < roster_.size(); ++i) {
    if (roster_.members[i].started) roster_.send(device_at(i), forget);
  }
  return true;
}

Candidate Engine::describe(const Launch& launch, std::uint64_t layers, DeviceId device) const {
  return describe_candidate(launch, layers, device, kernels_.at(launch.kernel).state, roster_, memories_);
}

Engine::Placement Engine::place(const Launch& launch) {
  const Kernel& kernel = kernels_.at(launch.kernel);
  const std::optional<std::string> whole = why_whole(launch);
  const bool usual = kernel.habit.covers(launch) && !kernel.state.why_unfit(launch, kernel.habit.device());

  Placement placement{.work = {whole ? 1 : launch.range.layers(), whole ? 0 : options_.chunks, {}}, .by_habit = usual};
  auto& candidates = placement.work.candidates;
  std::string refusals;
  for (std::size_t i = 0; i < roster_.size(); ++i) {
    const DeviceId device = device_at(i);
    if (const auto reason = kernel.state.why_unfit(launch, device)) {
      roster_.tally(device).note = *reason;
      refusals += fmt::format("\n  {}: {}", clsel::describe(roster_[device].device.facts), *reason);
    } else if (!usual || device == kernel.habit.device()) {
      candidates.push_back(describe(launch, placement.work.layers, device));
    }
  }
  if (candidates.empty()) fail(Fault::failed, "no device is left to run {}:{}", kernel.state.source().name, refusals);
  // Probe times compare only if all have one.
  if (std::ranges::any_of(candidates, [](const Candidate& candidate) { return candidate.prior == 0; })) {
    for (Candidate& candidate : candidates) candidate.prior = 1;
  }

  if (whole) {
    placement.reason = *whole;
    candidates = {candidates[most_promising(placement.work)]};
  } else if (candidates.size() == 1 && (!usual || roster_.size() == 1)) {
    placement.reason = roster_.size() == 1 ? "only one device is selected" : "only one device can run it";
  }
  if (whole || usual) candidates[0].watchdog = false;
  if (!whole && options_.sample < 1) {
    const auto sampled = static_cast<std::uint64_t>(options_.sample * static_cast<double>(placement.work.layers));
    placement.work.layers = std::max({sampled, candidates[0].fill_layers, std::uint64_t{2}});
  }
  return placement;
}

// The reads that come before anything else changes their buffers.
std::vector<Extent> Engine::wanted_next() const {
  std::vector<Extent> wanted;
  if (reads_queued_ == 0) return wanted;
  std::set<BufferId> changed;
  for (auto next = queue_.begin() + 1; next != queue_.end(); ++next) {
    if (const auto* launch = std::get_if<Launch>(&*next)) {
      for_each_buffer(*launch, [&](const BufferArgument& argument) {
        if (argument.writes()) changed.insert(argument.buffer.id);
      });
    } else if (const auto* access = std::get_if<HostAccess>(&*next)) {
      if (changed.insert(access->extent.buffer.id).second && access->reads) wanted.push_back(access->extent);
    }
  }
  return wanted;
}

void Engine::conclude(const Launch& launch, double now) {
  Kernel& kernel = kernels_.at(launch.kernel);
  const LaunchRun::Outcome outcome = run_->conclude();
  run_.reset();
  const bool split = outcome.devices.size() > 1;
  const double predicted = outcome.predicted_end - run_start_ - outcome.compile_seconds;
  count_launch(kernel, split, placement_.by_habit ? kernel.habit.seconds() : predicted);
  roster_.summary.seconds -= outcome.compile_seconds;
  if (!split) {
    kernel.tally->reason = placement_.reason.empty() ? "a split was not predicted to be faster" : placement_.reason;
  }
  if (placement_.by_habit) {
    kernel.habit.follow();
  } else if (!split && (options_.scheduler == Scheduler::adaptive || roster_.size() == 1) && options_.chunks == 0) {
    kernel.habit.confirm(launch, outcome.devices[0], now - run_start_ - outcome.compile_seconds);
  } else {
    kernel.habit.drop();
  }
  if (kernel.state.spend(now - run_start_ - outcome.compile_seconds)) kernel.habit.drop();
}

void Engine::count_launch(Kernel& kernel, bool split, double predicted_seconds) {
  Summary& summary = roster_.summary;
  if (kernel.tally == nullptr) kernel.tally = &summary.kernels[kernel.state.source().name];
  ++summary.launches;
  ++kernel.tally->launches;
  summary.launches_split += split ? 1 : 0;
  kernel.tally->launches_split += split ? 1 : 0;
  summary.predicted_seconds += predicted_seconds;
  all_predicted_ = all_predicted_ && predicted_seconds > 0;
}

std::optional<DeviceId> Engine::settled_device(const Launch& launch, const Kernel& kernel) const {
  // A kernel's first launch takes the long path, which times it and keeps the driver's compiler out of the summary.
  const bool lone =
      roster_.size() == 1 && !roster_.members[0].device.facts.watchdog && kernel.state.has_run_on(device_at(0));
  if (lone && options_.chunks == 0) return device_at(0);
  return kernel.habit.covers(launch) ? std::optional(kernel.habit.device()) : std::nullopt;
}

std::optional<std::pair<DeviceId, Run>> Engine::short_path(const Launch& launch) {
  if (failure_ || !queue_.empty() || options_.trace) return std::nullopt;
  const Kernel& kernel = kernels_.at(launch.kernel);
  const std::optional<DeviceId> device = settled_device(launch, kernel);
  if (!device || roster_[*device].device.facts.rank != 0 || kernel.state.why_unfit(launch, *device))
    return std::nullopt;

  Run run{.launch = launch, .chunk = launch.range.whole()};
  bool needs_transfers = false;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    const Footprint bytes = footprint(argument, launch.range, run.chunk);
    const MemoryId memory = memories_.memory_for(*device, argument.buffer.id, kernel.state.signature().alignment);
    if (memory == head_memory) run.in_place.push_back(argument.buffer.id);
    const bool streams_back = memory != head_memory &&
                              static_cast<double>(bytes.writes.size()) > least_streamed_bytes &&
                              memories_.coherence.gaps({argument.buffer, bytes.writes}, head_memory).empty();
    needs_transfers =
        needs_transfers || streams_back || !memories_.coherence.gaps({argument.buffer, bytes.needs}, memory).empty();
  });
  if (needs_transfers) return std::nullopt;
  return std::pair{*device, std::move(run)};
}

void Engine::took_short_path(DeviceId device, const Run& run, double now) {
  set_busy(true, now);
  const Launch& launch = run.launch;
  Kernel& kernel = kernels_.at(launch.kernel);
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    memories_.coherence.wrote({argument.buffer, footprint(argument, launch.range, run.chunk).writes},
                              memories_.memory_for(device, argument.buffer.id, kernel.state.signature().alignment));
  });
  count_launch(kernel, false, kernel.habit.seconds());
  kernel.habit.follow();
  if (kernel.state.spend(kernel.habit.seconds())) kernel.habit.drop();
  ++roster_.tally(device).chunks;
  roster_.tally(device).work_groups += run.chunk.count * launch.range.groups_per_layer();
  short_device_ = device;
}

void Engine::left_short_path(double now) {
  if (busy_since_) roster_.tally(short_device_).busy_seconds += now - *busy_since_;
  set_busy(false, now);
}

void Engine::set_busy(bool busy, double now) {
  if (busy && !busy_since_) busy_since_ = now;
  if (!busy && busy_since_) roster_.summary.seconds += now - *std::exchange(busy_since_, std::nullopt);
}

double Engine::progress() const {
  return static_cast<double>(roster_.summary.launches) + (run_ ? run_->fraction_done() : 0);
}

Summary Engine::summary() const {
  Summary summary = roster_.summary;
  if (!all_predicted_) summary.predicted_seconds = 0;
  return summary;
}

}  // namespace clsel
