#include "engine/launch_run.hpp"

#include <algorithm>

namespace clsel {
namespace {

using Stage = KernelState::Stage;

// A buffer may be passed twice.
void add_once(std::vector<Extent>& extents, const Extent& extent) {
  const auto covers = [&](const Extent& other) {
    return other.buffer.id == extent.buffer.id && other.range.contains(extent.range);
  };
  if (!extent.range.empty() && std::ranges::none_of(extents, covers)) extents.push_back(extent);
}

const Place& place_of(const std::vector<Place>& places, const BufferArgument& argument) {
  return places[position_of(places, argument.buffer.id)];
}

}  // namespace

LaunchRun::LaunchRun(Launch launch, Scheduler scheduler, const Placement& placement, KernelState& kernel,
                     Roster& roster, Memories& memories)
    : launch_(std::move(launch)),
      schedule_(scheduler, placement.work),
      lodgings_(placement.lodgings),
      explores_(scheduler == Scheduler::adaptive && !placement.work.fixed),
      kernel_(kernel),
      roster_(roster),
      memories_(memories),
      slots_(schedule_.work().candidates.size()),
      slots_left_(slots_.size()),
      accepted_(placement.work.done) {
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) slot_of_[device_of(slot)] = slot;
  if (edge_layers(launch_) > 0) keep_together();
}

void LaunchRun::start(double now) { assign(schedule_.start(now), now); }

Chunk LaunchRun::in_range(Chunk chunk) const {
  const std::uint64_t layers = schedule_.work().layers;
  if (layers == 1) return roster_.options.only.count > 0 ? roster_.options.only : launch_.range.whole();
  return Chunk{chunk.first + (launch_.range.layers() - layers) / 2, chunk.count};
}

bool LaunchRun::can_run(std::size_t slot) const {
  return kernel_.stage(device_of(slot)) == Stage::built && !kernel_.why_unfit(launch_, device_of(slot));
}

void LaunchRun::assign(const std::vector<Assignment>& assignments, double now) {
  for (const auto& [slot, chunk] : assignments) {
    if (!start_spot_check(slot, chunk, now)) slots_[slot].waiting.push_back({chunk});
    if (!std::exchange(slots_[slot].used, true)) ++slots_used_;
    // A worker takes its commands in order, so halos must be asked for before their holders start their own chunks.
    if (assignments.size() > 1 && !stopped_ && can_run(slot)) inputs_at_hand(slot, slots_[slot].waiting.back(), now);
  }
  for (const Assignment& assignment : assignments) send_waiting(assignment.slot, now);
  if (!checks_.empty()) resume(now);
}

void LaunchRun::go_ahead(double now) {
  if (std::exchange(hesitant_, false)) resume(now);
}

void LaunchRun::resume(double now) {
  held_by_others_.clear();
  for (const std::size_t slot : std::exchange(held_up_, {})) send_waiting(slot, now);
}

void LaunchRun::resume(DeviceId device, double now) {
  std::set<std::size_t> slots = std::exchange(held_by_others_, {});
  if (const auto found = slot_of_.find(device); found != slot_of_.end()) slots.insert(found->second);
  for (const std::size_t slot : slots) send_waiting(slot, now);
}

void LaunchRun::send_waiting(std::size_t slot, double now) {
  const DeviceId device = device_of(slot);
  std::deque<Task>& waiting = slots_[slot].waiting;
  if (waiting.empty() || stopped_) return;
  if (const auto reason = kernel_.why_unfit(launch_, device)) {
    roster_.tally(device).note = *reason;
    return give_up(slot, {}, now);
  }
  if (kernel_.stage(device) == Stage::unbuilt) kernel_.build_on(device);
  // The build may have shown that the device cannot work as the lodgings assumed.
  const bool misplaced = kernel_.stage(device) == Stage::built && !kernel_.suits(device, lodgings_[slot]);
  // A compiler that is still at work must not hold up the end of the launch.
  const bool late = kernel_.stage(device) == Stage::building && schedule_.unassigned() == 0 &&
                    schedule_.layers_done() > 0 && slots_left_ > 1;
  if (misplaced || late) return give_up(slot, {}, now);
  while (!waiting.empty() && kernel_.stage(device) == Stage::built &&
         !(hesitant_ && slots_[slot].sent && roster_.stages(device)) && inputs_at_hand(slot, waiting.front(), now)) {
    send(slot, waiting.front(), now);
    slots_[slot].sent = true;
    waiting.pop_front();
  }
  if (!waiting.empty()) held_up_.insert(slot);
}

std::vector<Place> LaunchRun::places_for(std::size_t slot, const Task& task) const {
  if (task.purpose == Purpose::work) return places_of(lodgings_[slot], launch_, in_range(task.chunk));
  return private_places_of(lodgings_[slot], launch_, task.chunk, kernel_.signature(device_of(slot)).shiftable);
}

bool LaunchRun::inputs_at_hand(std::size_t slot, const Task& task, double now) {
  const DeviceId device = device_of(slot);
  const std::vector<Place> places = places_for(slot, task);
  Transfers& transfers = memories_.transfers;
  bool at_hand = true;
  for_each_buffer(launch_, [&](const BufferArgument& argument) {
    const Footprint bytes = footprint(argument, launch_.range, in_range(task.chunk));
    const Extent needs{argument.buffer, bytes.needs};
    const Place& place = place_of(places, argument);
    if (memories_.memory_at(device, place) == head_memory
            ? !transfers.bring_to_head(needs, now)
            : !transfers.bring_to(device, place.window, needs, !argument.sliced() && slots_.size() > 1, now)) {
      at_hand = false;
    }
    // A copy that was asked for on behalf of a device that has dropped out must not arrive after the new version.
    if (transfers.touch({argument.buffer, bytes.writes})) {
      at_hand = false;
      held_by_others_.insert(slot);
    }
  });
  return at_hand;
}

void LaunchRun::add_copies(DeviceId device, const BufferArgument& argument, Run& run) {
  const Footprint bytes = footprint(argument, launch_.range, run.chunk);
  const Place& place = place_of(run.places, argument);
  const MemoryId memory = memories_.memory_at(device, place);
  if (place.lodging == Lodging::passing) {
    add_once(run.uploads, {argument.buffer, bytes.needs});
    add_once(run.downloads, {argument.buffer, bytes.writes});
  } else if (place.lodging == Lodging::partial) {
    if (!argument.shares_result()) add_once(run.uploads, {argument.buffer, bytes.needs});
  } else if (memory != head_memory) {
    for (const Gap& gap : memories_.coherence.gaps({argument.buffer, bytes.needs}, memory)) {
      run.uploads.push_back({argument.buffer, gap.range});
      memories_.coherence.copied(run.uploads.back(), memory);
    }
    for (const Extent& wanted : wanted_) {
      if (wanted.buffer.id == argument.buffer.id)
        add_once(run.downloads, {argument.buffer, intersect(wanted.range, bytes.writes)});
    }
  }
}

Journal::Guard LaunchRun::guard(DeviceId device, const Run& run) {
  std::vector<Extent> overwritten;
  bool in_place = false;
  bool complete = true;
  for_each_buffer(launch_, [&](const BufferArgument& argument) {
    const Extent writes{argument.buffer, footprint(argument, launch_.range, run.chunk).writes};
    const Lodging lodging = place_of(run.places, argument).lodging;
    if (writes.range.empty()) return;
    if (lodging == Lodging::in_place && !roster_.remote(device)) {
      in_place = true;
      return add_once(overwritten, writes);
    }
    complete = complete && std::ranges::any_of(run.downloads, [&](const Extent& download) {
                 return download.buffer.id == writes.buffer.id && download.range == writes.range;
               });
  });
  for (const Extent& download : run.downloads) add_once(overwritten, download);
  // Chunks that share a result cannot be taken back one by one.
  for_each_buffer(launch_, [&](const BufferArgument& argument) { complete = complete && !argument.shares_result(); });
  return memories_.journal.guard(device, overwritten, in_place,
                                 complete && schedule_.work().layers == launch_.range.layers());
}

void LaunchRun::send(std::size_t slot, const Task& task, double now) {
  const DeviceId device = device_of(slot);
  Run run{roster_.new_attempt(), launch_, in_range(task.chunk), places_for(slot, task)};
  for_each_buffer(launch_, [&](const BufferArgument& argument) { add_copies(device, argument, run); });
  attempts_[run.attempt] = {slot, task, run.places, now, total_bytes(run.uploads), guard(device, run)};
  roster_.summary.bytes_moved += total_bytes(run.uploads);
  for (const Extent& extent : run.uploads) roster_.note_copy(device, extent, true);
  roster_.send(device, std::move(run));
}

void LaunchRun::accept(const Attempt& attempt, Finished& event) {
  const DeviceId device = device_of(attempt.slot);
  auto partial = event.partials.begin();
  for_each_buffer(launch_, [&](const BufferArgument& argument) {
    const Place& place = place_of(attempt.places, argument);
    const Extent writes{argument.buffer, footprint(argument, launch_.range, in_range(attempt.task.chunk)).writes};
    memories_.coherence.wrote(writes, memories_.memory_at(device, place));
    if (place.lodging != Lodging::partial) return;
    memories_.journal.guard(device, {writes}, false, false);
    roster_.chores.emplace_back(Deposit{argument, 0, std::move(*partial++)});
  });
  for (const Extent& extent : event.downloads) {
    memories_.coherence.copied(extent, head_memory);
    roster_.note_copy(device, extent, false);
  }
  roster_.summary.bytes_moved += total_bytes(event.downloads);
}

void LaunchRun::finished(Finished event, double now) {
  go_ahead(now);
  const Attempt attempt = std::move(attempts_.extract(event.attempt).mapped());
  for (const std::string& partial : event.partials) roster_.summary.bytes_moved += partial.size();
  if (attempt.task.purpose == Purpose::vote) return voted(attempt, event, now);
  if (attempt.task.purpose == Purpose::timing) return timed(attempt, event);
  roster_.tally(device_of(attempt.slot)).refills += event.refilled ? 1 : 0;
  accept(attempt, event);
  count(attempt, event.timing, total_bytes(event.downloads), now);
}

void LaunchRun::count(const Attempt& attempt, const ChunkTiming& timing, std::uint64_t bytes_down, double now) {
  const Chunk chunk = in_range(attempt.task.chunk);
  const DeviceId device = device_of(attempt.slot);
  accepted_.push_back(chunk);
  memories_.journal.accepted(device, attempt.guard, chunk, chunk.count * launch_.range.groups_per_layer());
  DeviceSummary& tally = roster_.tally(device);
  ++tally.chunks;
  tally.work_groups += chunk.count * launch_.range.groups_per_layer();
  tally.busy_seconds += timing.busy_seconds;
  if (roster_.options.trace) {
    roster_.trace.push_back(
        {device, kernel_.source().name, chunk, attempt.sent, now, attempt.bytes_up, bytes_down, timing});
  }

  Slot& slot = slots_[attempt.slot];
  Effort& effort = slot.first.work == 0 ? slot.first : slot.later;
  const auto layers = static_cast<double>(launch_.range.layers());
  const double work = launch_.range.work_items() * static_cast<double>(chunk.count) / layers;
  effort.work += work;
  slot.moment += work * static_cast<double>(chunk.first + chunk.end()) / 2 / layers;
  // Learned rates serve for chunks of any size, so they leave out the cost of launching.
  effort.seconds +=
      std::max(timing.busy_seconds - schedule_.work().candidates[attempt.slot].launch_seconds, timing.busy_seconds / 4);
  slot.compile_seconds += timing.compile_seconds;
  slot.slowest_layer_seconds =
      std::max(slot.slowest_layer_seconds, timing.busy_seconds / static_cast<double>(attempt.task.chunk.count));
  if (stopped_) return;
  const Sample sample{attempt.task.chunk.count, timing.kernel.seconds(), timing.busy_seconds, timing.compile_seconds};
  assign(schedule_.finished(attempt.slot, sample, now), now);
  if (schedule_.unassigned() == 0) resume(now);
}

bool LaunchRun::damaged_by(const Failed& event) const {
  const auto found = attempts_.find(event.attempt);
  if (found == attempts_.end() || !event.wrote_head) return false;
  const Attempt& attempt = found->second;
  if (attempt.guard.missing) {
    if (std::ranges::count(roster_.summary.devices, false, &DeviceSummary::failed) > 0) roster_.fail_for_loss();
    return true;
  }
  bool damaged = !attempt.guard.saves.empty();
  for_each_buffer(launch_, [&](const BufferArgument& argument) {
    const bool at_risk = !bytes_at_risk(launch_, argument, in_range(attempt.task.chunk)).empty();
    damaged = damaged || (at_risk && place_of(attempt.places, argument).lodging != Lodging::partial);
  });
  return damaged;
}

void LaunchRun::failed(DeviceId device, AttemptId attempt, double now) {
  const auto found = attempts_.extract(attempt);
  if (stopped_) return;
  if (found) memories_.journal.release(found.mapped().guard);
  const bool had_work = found && found.mapped().task.purpose == Purpose::work;
  if (slot_of_.contains(device))
    give_up(slot_of_.at(device), had_work ? std::vector{found.mapped().task.chunk} : std::vector<Chunk>{}, now);
  resume(now);
}

void LaunchRun::give_up(std::size_t slot, std::vector<Chunk> chunks, double now) {
  for (const Task& task : std::exchange(slots_[slot].waiting, {})) {
    if (task.purpose == Purpose::work) chunks.push_back(task.chunk);
  }
  if (!std::exchange(slots_[slot].lost, true)) --slots_left_;
  // The schedule must know before a check that ends now asks it for more.
  for (const auto& [id, check] : checks_) {
    if (check.owner == slot) chunks.push_back(check.chunk);
  }
  const std::vector<Assignment> assignments = schedule_.lost(slot, chunks, now);
  withdraw_from_checks(slot, now);
  assign(assignments, now);
}

double LaunchRun::fraction_done() const {
  return static_cast<double>(schedule_.layers_done()) / static_cast<double>(schedule_.work().layers);
}

std::map<DeviceId, Effort> LaunchRun::efforts() const {
  std::map<DeviceId, Effort> efforts;
  const std::vector<double> speeds = schedule_.relative_speeds();
  double work = 0;
  double expected = 0;
  for (std::size_t i = 0; i < speeds.size(); ++i) {
    work += speeds[i] > 0 ? slots_[i].later.work : 0;
    expected += speeds[i] * slots_[i].later.seconds;
  }
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    const Slot& slot = slots_[i];
    if (slot.first.work == 0) continue;
    // A glimpse of a device says little: its first chunk may have met a compiler, and tiny ones only latency.
    Effort effort = slot.later.work > slot.first.work / 2 ? slot.later : slot.first;
    if (!speeds.empty() && speeds[i] > 0)
      effort = {work * speeds[i] * slot.later.seconds / expected, slot.later.seconds};
    const bool telling = slot.later.seconds > schedule_.work().candidates[i].launch_seconds || !explores_ ||
                         effort.work * 20 * static_cast<double>(slots_used_) > launch_.range.work_items();
    efforts[device_of(i)] = telling ? effort : Effort{};
  }
  return efforts;
}

LaunchRun::Outcome LaunchRun::conclude() {
  Outcome outcome{.predicted_end = schedule_.predicted_end()};
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    const Slot& slot = slots_[i];
    const double work = slot.first.work + slot.later.work;
    if (work == 0) continue;
    outcome.compile_seconds =
        outcome.contributions.empty() ? slot.compile_seconds : std::min(outcome.compile_seconds, slot.compile_seconds);
    outcome.contributions.push_back(
        {device_of(i), work / launch_.range.work_items(), slot.moment / work, slot.first.seconds + slot.later.seconds});
  }
  kernel_.ran(efforts());
  memories_.transfers.end_broadcasts();
  return outcome;
}

}  // namespace clsel
