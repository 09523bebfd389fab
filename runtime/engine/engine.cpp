#include "engine/engine.hpp"

#include <algorithm>

#include "engine/costs.hpp"

namespace clsel {

Engine::Engine(const std::vector<Device>& devices, EngineOptions options) : options_(options), roster_(devices) {
  roster_.tracing = options.trace;
}

void Engine::add_buffer(BufferRef buffer, std::uint64_t alignment, bool allocated) {
  memories_.add(buffer, alignment, allocated);
  if (queue_.empty() && !failure_ && !busy_since_) memories_.pin_if_due(device_at(0), buffer);
}

KernelState& Engine::add_kernel(KernelId id, KernelSource source, KernelHistory history) {
  const bool everywhere = options_.scheduler != Scheduler::adaptive;
  return kernels_.try_emplace(id, id, std::move(source), std::move(history), roster_, memories_, everywhere)
      .first->second;
}

std::uint64_t Engine::submit(Operation operation, double now) {
  if (failure_) return ++completed_;
  const auto* access = std::get_if<HostAccess>(&operation);
  const bool reads = access != nullptr && access->reads;
  if (run_ && std::holds_alternative<Launch>(operation)) run_->keep_together();
  queue_.push_back(std::move(operation));
  const std::uint64_t ticket = submitted();
  if (reads) ++reads_queued_;
  if (reads && run_) run_->want(wanted_next());
  if (queue_.size() == 1) advance(now);
  return ticket;
}

void Engine::handle(DeviceId device, Event event, double now) {
  try {
    dispatch(device, std::move(event), now);
  } catch (const Error& error) {
    abort(error);
  }
  advance(now);
}

void Engine::dispatch(DeviceId device, Event event, double now) {
  if (const auto* built = std::get_if<Built>(&event)) {
    if (built->device_failed) mark_failed(device, built->error);
    if (built->error.empty()) roster_.members[index(device)].in_place_alignment = built->in_place_alignment;
    if (kernels_.contains(built->kernel)) kernel(built->kernel).built(device, *built);
    if (run_) run_->resume(now);
    return;
  }
  if (roster_.unanswered.erase(attempt_of(event)) == 0 || failure_) return;
  if (auto* finished = std::get_if<Finished>(&event)) {
    return batch_launches_ > 0 ? end_batch(device, *finished) : run_->finished(std::move(*finished), now);
  }
  if (const auto* moved = std::get_if<Moved>(&event)) {
    const std::optional<MemoryId> memory = memories_.transfers.arrived(moved->attempt, now);
    if (run_ && memory) *memory == head_memory ? run_->resume(now) : run_->resume(owner_of(*memory), now);
    return;
  }
  const auto& failed = std::get<Failed>(event);
  if (failed.bad_input) throw Error(Fault::bad_input, failed.error);
  mark_failed(device, failed.error);
  if (batch_launches_ > 0)
    fail(Fault::failed, "{} failed: {}", clsel::describe(roster_[device].device.facts), failed.error);
  if (run_) run_->failed(device, failed, now);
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
  placement_.reset();
  completed_ += queue_.size();
  queue_.clear();
}

void Engine::pop() {
  queue_.pop_front();
  ++completed_;
}

void Engine::advance(double now) {
  if (queue_.empty()) return;
  try {
    set_busy(true, now);
    while (!queue_.empty() && std::visit([&](const auto& next) { return advance(next, now); }, queue_.front())) pop();
  } catch (const Error& error) {
    abort(error);
  }
  if (queue_.empty()) set_busy(false, now);
}

bool Engine::advance(const Launch& launch, double now) {
  while (!run_ || run_->untouched_and_stuck()) {
    if (!start_run(launch, now)) return false;
  }
  if (run_->stuck()) {
    const auto culprit = std::ranges::find(roster_.summary.devices, true, &DeviceSummary::failed);
    fail(Fault::failed, "no device is left to finish {}; {} ({}) failed: {}", kernel(launch.kernel).source().name,
         culprit->name, culprit->id, culprit->note);
  }
  if (!run_->done() || !quiet()) return false;
  conclude(launch, now);
  return true;
}

// Returns false while it waits for devices to make room or to pin.
bool Engine::start_run(const Launch& launch, double now) {
  if (!quiet()) return false;
  if (run_) {
    run_.reset();
    placement_.reset();
  }
  if (!placement_) {
    if (start_batch()) return false;
    placement_ = placer_.place(launch, kernel(launch.kernel), queue_.size() - 1 - reads_queued_);
    run_start_ = now;
  }
  const std::vector<Candidate>& candidates = placement_->work.candidates;
  for (std::size_t slot = 0; slot < candidates.size(); ++slot) {
    const DeviceId device = candidates[slot].device;
    if (!roster_.failed(device)) memories_.make_room(device, placement_->lodgings[slot], now);
  }
  if (!quiet()) return false;
  for (const Candidate& candidate : candidates) {
    if (!roster_[candidate.device].started) continue;
    for_each_buffer(launch,
                    [&](const BufferArgument& argument) { memories_.pin_if_due(candidate.device, argument.buffer); });
  }
  if (!quiet()) return false;
  run_ =
      std::make_unique<LaunchRun>(launch, options_.scheduler, *placement_, kernel(launch.kernel), roster_, memories_);
  run_->want(wanted_next());
  if (queue_.size() > 1 + reads_queued_) run_->keep_together();
  run_->start(now);
  return true;
}

bool Engine::advance(const HostAccess& access, double now) {
  if ((access.reads && !memories_.transfers.bring_to_head(access.extent, now)) || !quiet()) return false;
  if (access.reads) --reads_queued_;
  if (!access.writes) return true;
  memories_.coherence.wrote(access.extent, head_memory);
  if (2 * access.extent.range.size() > access.extent.buffer.bytes) placer_.forget(access.extent.buffer.id);
  return true;
}

bool Engine::advance(const Forget& forget, double /*now*/) {
  if (const auto* buffer = std::get_if<BufferId>(&forget.what)) {
    if (!memories_.remove(*buffer)) return false;
    placer_.forget(*buffer);
  } else {
    kernels_.erase(std::get<KernelId>(forget.what));
  }
  for (std::size_t i = 0; i < roster_.size(); ++i) {
    if (roster_.members[i].started) roster_.send(device_at(i), forget);
  }
  return true;
}

Candidate Engine::describe(const Launch& launch, DeviceId device) const {
  const KernelState& state = kernels_.at(launch.kernel);
  const bool cut = !why_whole(launch);
  const Lodgings lodgings = memories_.lodge(device, launch, state.signature(device), launch.range.whole(), cut);
  return describe_candidate(launch, launch.range.whole(), cut, device, lodgings, state, roster_, memories_);
}

// The reads that come before anything else changes their buffers.
std::vector<Extent> Engine::wanted_next() const {
  std::vector<Extent> wanted;
  if (reads_queued_ == 0) return wanted;
  std::set<BufferId> open;
  for_each_buffer(std::get<Launch>(queue_.front()), [&](const BufferArgument& argument) {
    if (argument.writes()) open.insert(argument.buffer.id);
  });
  for (auto next = queue_.begin() + 1; next != queue_.end() && !open.empty(); ++next) {
    if (const auto* launch = std::get_if<Launch>(&*next)) {
      for_each_buffer(*launch, [&](const BufferArgument& argument) {
        if (argument.writes()) open.erase(argument.buffer.id);
      });
    } else if (const auto* access = std::get_if<HostAccess>(&*next)) {
      if (open.erase(access->extent.buffer.id) > 0 && access->reads) wanted.push_back(access->extent);
    }
  }
  return wanted;
}

void Engine::conclude(const Launch& launch, double now) {
  KernelState& state = kernel(launch.kernel);
  const LaunchRun::Outcome outcome = run_->conclude();
  run_.reset();
  const Placement placement = std::exchange(placement_, std::nullopt).value_or(Placement{});
  const bool split = outcome.contributions.size() > 1;
  const double predicted = outcome.predicted_end - run_start_ - outcome.compile_seconds;
  placer_.ran(launch, state, placement, outcome.contributions, now - run_start_ - outcome.compile_seconds);
  count_launch(state, split, placement.basis == Placement::Basis::scheduler ? predicted : placement.predicted_seconds);
  roster_.summary.seconds -= outcome.compile_seconds;
  if (!split)
    state.tally().reason = placement.reason.empty() ? "a split was not predicted to be faster" : placement.reason;
}

void Engine::count_launch(KernelState& state, bool split, double predicted_seconds) {
  Summary& summary = roster_.summary;
  ++summary.launches;
  ++state.tally().launches;
  summary.launches_split += split ? 1 : 0;
  state.tally().launches_split += split ? 1 : 0;
  summary.predicted_seconds += predicted_seconds;
  all_predicted_ = all_predicted_ && predicted_seconds > 0;
}

void Engine::set_busy(bool busy, double now) {
  if (busy && !busy_since_) busy_since_ = now;
  if (!busy && busy_since_) roster_.summary.seconds += now - *std::exchange(busy_since_, std::nullopt);
}

double Engine::progress() const {
  return static_cast<double>(roster_.summary.launches - batch_launches_) + (run_ ? run_->fraction_done() : 0);
}

Summary Engine::summary() const {
  Summary summary = roster_.summary;
  if (!all_predicted_) summary.predicted_seconds = 0;
  return summary;
}

}  // namespace clsel
