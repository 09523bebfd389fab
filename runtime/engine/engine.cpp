#include "engine/engine.hpp"

#include <algorithm>

#include "engine/costs.hpp"

namespace clsel {

Engine::Engine(const std::vector<Device>& devices, EngineOptions options) : roster_(devices, options) {}

void Engine::add_buffer(BufferRef buffer, std::uint64_t alignment, bool allocated, double now) {
  roster_.now = now;
  memories_.add(buffer, alignment, allocated);
  if (queue_.empty() && !failure_ && !busy_since_) memories_.pin_if_due(device_at(0), buffer);
}

KernelState& Engine::add_kernel(KernelId id, KernelSource source, KernelHistory history, double now) {
  roster_.now = now;
  const bool everywhere = options_.scheduler != Scheduler::adaptive || options_.spot_share > 0;
  KernelState state(id, std::move(source), std::move(history), roster_, memories_, everywhere);
  return kernels_.emplace(id, std::move(state)).first->second;
}

std::uint64_t Engine::submit(Operation operation, double now) {
  if (failure_) return ++completed_;
  const auto* access = std::get_if<HostAccess>(&operation);
  const bool reads = access != nullptr && access->reads;
  if (run_ && std::holds_alternative<Launch>(operation)) run_->keep_together();
  queue_.push_back(std::move(operation));
  const std::uint64_t ticket = submitted();
  if (reads) ++reads_queued_;
  if (run_) {
    const std::vector<Extent> wanted = reads ? wanted_next() : std::vector<Extent>{};
    if (reads) run_->want(wanted);
    if (!reads || !wanted.empty()) step(now, [&] { run_->go_ahead(now); });
  } else if (queue_.size() == 1) {
    step(now, [] {});
  }
  return ticket;
}

void Engine::step(double now, const std::function<void()>& change) {
  roster_.now = now;
  roster_.worked_seconds = roster_.summary.seconds + now - busy_since_.value_or(now);
  try {
    change();
    if (run_ && run_->outvoted() && !recovering_) {
      mark_failed(run_->outvoted()->first, run_->outvoted()->second);
      begin_recovery();
    }
    advance(now);
  } catch (const Error& error) {
    abort(error);
  }
  if (queue_.empty() && !on_short_path_) set_busy(false, now);
}

void Engine::handle(DeviceId device, Event event, double now) {
  step(now, [&] { dispatch(device, std::move(event), now); });
}

void Engine::dispatch(DeviceId device, Event event, double now) {
  if (roster_[device].gone) return;
  if (const auto* crashed = std::get_if<Crashed>(&event)) {
    roster_.members[index(device)].crashed = true;
    return give_up_on(device, crashed->reason, now);
  }
  if (const auto* built = std::get_if<Built>(&event)) {
    if (built->device_failed) handle_failure(device, {{}, built->error}, now);
    if (built->error.empty()) roster_.members[index(device)].in_place_alignment = built->in_place_alignment;
    if (kernels_.contains(built->kernel)) kernel(built->kernel).built(device, *built);
    if (run_) run_->resume(now);
    return;
  }
  if (!roster_.answered(attempt_of(event)) || failure_) return;
  if (auto* finished = std::get_if<Finished>(&event)) {
    // What a failed device still reports is no longer to be had from it.
    if (roster_.failed(device)) return handle_failure(device, {finished->attempt, "", false, true}, now);
    return batch_launches_ > 0 ? end_batch(device, *finished) : run_->finished(std::move(*finished), now);
  }
  if (const auto* moved = std::get_if<Moved>(&event)) {
    const std::optional<MemoryId> memory = memories_.transfers.arrived(moved->attempt, now);
    if (run_ && memory) *memory == head_memory ? run_->resume(now) : run_->resume(owner_of(*memory), now);
    return;
  }
  handle_failure(device, std::get<Failed>(event), now);
}

void Engine::abort(const Error& error) {
  if (!failure_) failure_ = error;
  run_.reset();
  placement_.reset();
  completed_ = submitted();
  replay_left_ = batch_launches_ = 0;
  queue_.clear();
}

void Engine::pop() {
  queue_.pop_front();
  replay_left_ > 0 ? --replay_left_ : ++completed_;
}

void Engine::advance(double now) {
  if (!queue_.empty()) set_busy(true, now);
  while (!queue_.empty() && (!recovering_ || recover())) {
    if (!std::visit([&](const auto& next) { return advance(next, now); }, queue_.front())) return;
    pop();
  }
}

void Engine::log(const Launch& launch) {
  if (replay_left_ == 0) {
    keep_open_writes();
    open_writes_.clear();
  }
  memories_.journal.log(launch);
}

bool Engine::advance(const Launch& launch, double now) {
  while (!run_ || run_->stuck()) {
    if (!start_run(launch, now)) return false;
  }

  if (!run_->done() || !quiet()) return false;
  conclude(launch, now);
  return true;
}

// Returns false while it waits for devices to make room or to pin.
bool Engine::start_run(const Launch& launch, double now) {
  if (!quiet()) return false;
  if (run_) {
    // Devices that were not among its candidates may finish it.
    resumed_chunks_ = run_->accepted();
    run_.reset();
    placement_.reset();
  }
  if (!placement_) {
    if (!front_logged_ && (checkpoint_start_ || memories_.journal.checkpoint_due()) && !checkpoint(now)) return false;
    if (!front_logged_ && resumed_chunks_.empty() && start_batch()) return false;
    const KernelState& state = kernel(launch.kernel);
    placement_ = resumed_chunks_.empty() ? placer_.place(launch, state, queue_.size() - 1 - reads_queued_)
                                         : placer_.place_rest(launch, state, resumed_chunks_);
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
  if (!std::exchange(front_logged_, true)) {
    log(launch);
    if (!resumed_chunks_.empty()) memories_.journal.resume(resumed_chunks_);
  }
  run_ =
      std::make_unique<LaunchRun>(launch, options_.scheduler, *placement_, kernel(launch.kernel), roster_, memories_);
  run_->want(wanted_next());
  if (queue_.size() > 1 + reads_queued_) run_->keep_together();
  if (queue_.size() == 1) run_->hesitate();
  run_->start(now);
  return true;
}

bool Engine::advance(const HostAccess& access, double now) {
  if ((access.reads && !memories_.transfers.bring_to_head(access.extent, now)) || !quiet()) return false;
  if (access.reads) --reads_queued_;
  if (access.reads && replay_left_ == 0 && relocated_.contains(access.extent.buffer.id)) {
    mirror_open_writes();
    roster_.chores.emplace_back(Mirror{access.extent, true});
  }
  memories_.journal.commit(access.reads);
  memories_.journal.log(access);
  if (!access.writes) return true;
  // A program that keeps writing without a launch needs no more than one entry.
  const auto same = [&](const Extent& open) {
    return open.buffer.id == access.extent.buffer.id && open.range == access.extent.range;
  };
  if (std::ranges::none_of(open_writes_, same)) open_writes_.push_back(access.extent);
  memories_.coherence.wrote(access.extent, head_memory);
  if (2 * access.extent.range.size() > access.extent.buffer.bytes) placer_.forget(access.extent.buffer.id);
  return true;
}

bool Engine::advance(const Restore& write, double /*now*/) {
  memories_.journal.log(write);
  memories_.coherence.wrote(write.saved.extent, head_memory);
  return true;
}

bool Engine::advance(const Forget& forget, double now) {
  if (!prepare_to_forget(forget, now)) return false;
  if (const auto* buffer = std::get_if<BufferId>(&forget.what)) {
    if (!memories_.remove(*buffer)) return false;
    std::erase_if(open_writes_, [&](const Extent& open) { return open.buffer.id == *buffer; });
    relocated_.erase(*buffer);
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
  if (!lodgings.refusal.empty())
    reject("{} cannot run the job: {}", clsel::describe(roster_[device].device.facts), lodgings.refusal);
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
  front_logged_ = false;
  resumed_chunks_.clear();
  memories_.journal.commit(false);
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
  if (launches_counted_ > 0) {
    --launches_counted_;
    return;
  }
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
  return std::max(0.0, static_cast<double>(roster_.summary.launches) -
                           static_cast<double>(batch_launches_ + launches_counted_)) +
         (run_ ? run_->fraction_done() : 0);
}

Summary Engine::summary() const {
  Summary summary = roster_.summary;
  if (!all_predicted_) summary.predicted_seconds = 0;
  return summary;
}

}  // namespace clsel
