// What the engine does about faults: noticing hung devices, dropping devices, checkpoints and replay.

#include <algorithm>

#include "engine/costs.hpp"
#include "engine/engine.hpp"

namespace clsel {
namespace {

constexpr double transfer_slack = 20;
constexpr double batch_slack = 50;
// A driver may compile again within a chunk.
constexpr double compile_slack = 4;
// Before a release, a checkpoint is made if it costs less than this, or than this part of the run.
constexpr double cheap_checkpoint_seconds = 0.05;
constexpr double cheap_checkpoint_share = 0.05;

}  // namespace

void Engine::mark_failed(DeviceId device, const std::string& error) {
  DeviceSummary& tally = roster_.tally(device);
  if (std::exchange(tally.failed, true)) return;
  tally.note = error;
  failed_devices_.push_back(device);
  memories_.lose(device);
  if (memories_.journal.can_replay() && memories_.journal.has_lost()) begin_recovery();
}

void Engine::begin_recovery() {
  if (!memories_.journal.can_replay()) roster_.fail_for_loss();
  recovering_ = true;
  if (run_) run_->stop();
}

void Engine::handle_failure(DeviceId device, const Failed& failed, double now) {
  if (failed.bad_input) throw Error(Fault::bad_input, failed.error);
  mark_failed(device, failed.error);
  const bool damaged = batch_launches_ > 0 ? device == direct_device_ : run_ && run_->damaged_by(failed);
  if (damaged && std::ranges::all_of(roster_.summary.devices, &DeviceSummary::failed)) {
    roster_.fail_for_lack_of_devices(kernel(std::get<Launch>(queue_.front()).kernel).source().name);
  }
  if (damaged) begin_recovery();
  if (run_) run_->failed(device, failed.attempt, now);
}

void Engine::give_up_on(DeviceId device, const std::string& reason, double now) {
  Roster::Member& member = roster_.members[index(device)];
  if (member.gone) return;
  if (member.started) roster_.send(device, Abandon{});
  member.gone = true;
  std::map<AttemptId, std::vector<BufferRef>> attempts;
  for (const auto& [attempt, pending] : roster_.unanswered) {
    if (pending.device == device) attempts[attempt] = pending.writes_head;
  }
  for (const auto& [attempt, buffers] : attempts) roster_.answered(attempt);
  if (failure_) return;
  mark_failed(device, reason);
  for (auto& [id, state] : kernels_) state.lose(device);
  for (const auto& [attempt, buffers] : attempts) {
    handle_failure(device, {attempt, reason, false, !buffers.empty()}, now);
    if (roster_.remote(device) || buffers.empty()) continue;
    // The thread that is stuck in the driver cannot be stopped.
    for (const BufferRef buffer : buffers) to_relocate_[buffer.id] = buffer;
    begin_recovery();
  }
  if (run_) run_->failed(device, {}, now);
}

void Engine::lose(DeviceId device, const std::string& reason, double now) {
  step(now, [&] { give_up_on(device, reason, now); });
}

void Engine::short_path_failed(const Error& error, double now) {
  step(now, [&] {
    if (error.fault() == Fault::bad_input) throw Error(error);
    mark_failed(direct_device_, error.what());
    begin_recovery();
  });
}

bool Engine::hangs(DeviceId device, double now) {
  const Roster::Member& member = roster_[device];
  double bytes = 0;
  bool runs = false;
  bool passes_on = false;
  for (const auto& [attempt, pending] : roster_.unanswered) {
    bytes += static_cast<double>(pending.bytes);
    runs = runs || (pending.device == device && pending.runs);
    passes_on = passes_on || (pending.device == device && pending.passes_on);
  }
  double excess = now - member.silent_since - roster_.options.patience_seconds -
                  transfer_slack * bytes / rate_to_head(member.device);
  for (const auto& [id, state] : kernels_) excess -= compile_slack * state.build_seconds(device);
  if (excess < 0) return false;
  if (passes_on && !runs) {
    // It may be the link between two ranks that is cut.
    memories_.transfers.go_through_head();
    if (run_) run_->resume(now);
    return false;
  }
  if (failure_ || !runs) return true;
  return batch_launches_ > 0 ? excess > batch_slack * batch_seconds_ && batch_seconds_ > 0
                             : run_->overdue(device, excess, now);
}

void Engine::tick(double now) {
  step(now, [&] {
    for (auto& [id, state] : kernels_) state.hurry();
    const auto alive = [&] { return std::ranges::count(roster_.summary.devices, false, &DeviceSummary::failed); };
    for (std::size_t i = 0; i < roster_.size(); ++i) {
      const DeviceId device = device_at(i);
      const double silence = now - roster_[device].silent_since;
      if (roster_[device].unanswered == 0 || silence < roster_.options.patience_seconds) continue;
      // For the last device, waiting is the only hope.
      if ((alive() > 1 || roster_.failed(device) || failure_) && hangs(device, now)) {
        give_up_on(device, fmt::format("it hung: there was no answer for {:.0f} s", silence), now);
      }
    }
  });
}

// Returns false while attempts are still under way.
bool Engine::recover() {
  if (!quiet()) return false;
  if (!memories_.journal.can_replay()) roster_.fail_for_loss();
  const std::size_t unfinished = std::max<std::size_t>(batch_launches_, front_logged_ ? 1 : 0);
  for (const auto& [id, buffer] : std::exchange(to_relocate_, {})) {
    relocated_.insert(id);
    roster_.chores.emplace_back(Relocate{buffer});
  }
  // The program may go on writing these until its next launch, so they stay open.
  if (unfinished == 0 && replay_left_ == 0) keep_open_writes();
  Journal::Replay replay = memories_.journal.roll_back(unfinished);
  if (!replay.operations.empty() || unfinished > 0) resumed_chunks_ = std::move(replay.done);
  const auto launches = static_cast<std::uint64_t>(std::ranges::count_if(
      replay.operations, [](const Operation& operation) { return std::holds_alternative<Launch>(operation); }));
  reads_queued_ += static_cast<std::size_t>(std::ranges::count_if(
      replay.operations, [](const Operation& operation) { return std::holds_alternative<HostAccess>(operation); }));
  launches_counted_ += launches + std::exchange(batch_launches_, 0);
  roster_.summary.launches_replayed += launches;
  replay_left_ += replay.operations.size();
  queue_.insert(queue_.begin(), std::make_move_iterator(replay.operations.begin()),
                std::make_move_iterator(replay.operations.end()));
  run_.reset();
  placement_.reset();
  memories_.transfers.end_broadcasts();
  checkpoint_start_.reset();
  front_logged_ = recovering_ = false;
  return true;
}

void Engine::mirror_open_writes() {
  for (const Extent& extent : open_writes_) {
    if (relocated_.contains(extent.buffer.id)) roster_.chores.emplace_back(Mirror{extent, false});
  }
}

void Engine::keep_open_writes() {
  mirror_open_writes();
  for (const Extent& extent : open_writes_) memories_.journal.keep(extent);
}

// Returns false until the head has everything.
bool Engine::checkpoint(double now) {
  Summary& summary = roster_.summary;
  if (!checkpoint_start_) checkpoint_start_ = {now, summary.bytes_moved};
  for (const BufferRef buffer : memories_.journal.changed())
    memories_.transfers.bring_to_head({buffer, buffer.whole()}, now);
  summary.checkpoint_bytes += std::exchange(summary.bytes_moved, checkpoint_start_->second) - checkpoint_start_->second;
  if (!quiet()) return false;
  memories_.journal.commit(true);
  ++summary.checkpoints;
  summary.checkpoint_seconds += now - checkpoint_start_->first;
  checkpoint_start_.reset();
  return true;
}

// A replay cannot do without the buffer or kernel. Returns false while a checkpoint takes its place.
bool Engine::prepare_to_forget(const Forget& forget, double now) {
  Journal& journal = memories_.journal;
  if (!checkpoint_start_ && !journal.needs(forget)) return true;
  const double affordable = std::max(cheap_checkpoint_seconds, cheap_checkpoint_share * roster_.worked_seconds);
  if (checkpoint_start_ || (!closing_ && journal.checkpoint_seconds() < affordable)) return checkpoint(now);
  journal.expose();
  return true;
}

}  // namespace clsel
