#include "engine/launch_run.hpp"

#include <algorithm>

#include "model/error.hpp"

namespace clsel {

using Stage = KernelState::Stage;

LaunchRun::LaunchRun(Launch launch, Scheduler scheduler, Work work, KernelState& kernel, Roster& roster,
                     Memories& memories)
    : launch_(std::move(launch)),
      schedule_(scheduler, std::move(work)),
      adaptive_(scheduler == Scheduler::adaptive),
      kernel_(kernel),
      roster_(roster),
      memories_(memories),
      slots_(schedule_.work().candidates.size()),
      slots_left_(slots_.size()) {}

void LaunchRun::start(double now) { assign(schedule_.start(now), now); }

Chunk LaunchRun::in_range(Chunk chunk) const {
  const std::uint64_t layers = schedule_.work().layers;
  return layers == 1 ? launch_.range.whole() : Chunk{chunk.first + (launch_.range.layers() - layers) / 2, chunk.count};
}

MemoryId LaunchRun::memory_for(std::size_t slot, const BufferArgument& argument) const {
  return memories_.memory_for(device_of(slot), argument.buffer.id, kernel_.signature().alignment);
}

void LaunchRun::assign(const std::vector<Assignment>& assignments, double now) {
  for (const auto& [slot, chunk] : assignments) {
    slots_[slot].waiting.push_back(chunk);
    if (!std::exchange(slots_[slot].used, true)) ++slots_used_;
  }
  for (const Assignment& assignment : assignments) send_waiting(assignment.slot, now);
}

void LaunchRun::resume(double now) {
  for (const std::size_t slot : std::exchange(held_up_, {})) send_waiting(slot, now);
}

void LaunchRun::send_waiting(std::size_t slot, double now) {
  const DeviceId device = device_of(slot);
  std::deque<Chunk>& waiting = slots_[slot].waiting;
  if (waiting.empty()) return;
  if (const auto reason = kernel_.why_unfit(launch_, device)) {
    roster_.tally(device).note = *reason;
    return give_up(slot, {}, now);
  }
  if (kernel_.stage(device) == Stage::unbuilt) kernel_.build_on(device);
  // A compiler that is still at work must not hold up the end of the launch.
  if (kernel_.stage(device) == Stage::building && schedule_.unassigned() == 0 && schedule_.layers_done() > 0 &&
      slots_left_ > 1) {
    return give_up(slot, {}, now);
  }
  while (!waiting.empty() && kernel_.stage(device) == Stage::built && inputs_at_hand(slot, waiting.front(), now)) {
    send(slot, waiting.front(), now);
    waiting.pop_front();
  }
  if (!waiting.empty()) held_up_.insert(slot);
}

bool LaunchRun::inputs_at_hand(std::size_t slot, Chunk chunk, double now) {
  bool at_hand = true;
  for_each_buffer(launch_, [&](const BufferArgument& argument) {
    const Extent needs{argument.buffer, footprint(argument, launch_.range, in_range(chunk)).needs};
    for (const Gap& gap : memories_.coherence.gaps(needs, memory_for(slot, argument))) {
      if (gap.source != head_memory && !memories_.bring_to_head({argument.buffer, gap.range}, now)) at_hand = false;
    }
  });
  return at_hand;
}

void LaunchRun::send(std::size_t slot, Chunk chunk, double now) {
  // Alone, a device works in place without a guard: the copy would make it slower than a plain program.
  const bool guard = slots_used_ > 1;
  Run run{.attempt = AttemptId{++roster_.attempts}, .launch = launch_, .chunk = in_range(chunk)};
  for_each_buffer(launch_, [&](const BufferArgument& argument) {
    const Footprint bytes = footprint(argument, launch_.range, run.chunk);
    const MemoryId memory = memory_for(slot, argument);
    if (memory == head_memory) {
      run.in_place.push_back(argument.buffer.id);
      const ByteRange at_risk = bytes_at_risk(launch_, argument, run.chunk);
      if (guard && !at_risk.empty()) run.guarded.push_back({argument.buffer, at_risk});
      return;
    }
    for (const Gap& gap : memories_.coherence.gaps({argument.buffer, bytes.needs}, memory)) {
      run.uploads.push_back({argument.buffer, gap.range});
      memories_.coherence.copied(run.uploads.back(), memory);
    }
    for (const Extent& wanted : wanted_) {
      const ByteRange range = intersect(wanted.range, bytes.writes);
      if (wanted.buffer.id == argument.buffer.id && !range.empty()) run.downloads.push_back({argument.buffer, range});
    }
  });
  attempts_[run.attempt] = {slot, chunk, now, total_bytes(run.uploads), guard};
  roster_.summary.bytes_moved += total_bytes(run.uploads);
  roster_.send(device_of(slot), std::move(run));
}

void LaunchRun::finished(const Finished& event, double now) {
  const Attempt attempt = attempts_.extract(event.attempt).mapped();
  const Chunk chunk = in_range(attempt.chunk);
  const DeviceId device = device_of(attempt.slot);
  for_each_buffer(launch_, [&](const BufferArgument& argument) {
    memories_.coherence.wrote({argument.buffer, footprint(argument, launch_.range, chunk).writes},
                              memory_for(attempt.slot, argument));
  });
  for (const Extent& extent : event.downloads) memories_.coherence.copied(extent, head_memory);

  const ChunkTiming& timing = event.timing;
  const std::uint64_t bytes_down = total_bytes(event.downloads);
  DeviceSummary& tally = roster_.tally(device);
  ++tally.chunks;
  tally.work_groups += chunk.count * launch_.range.groups_per_layer();
  tally.busy_seconds += timing.busy_seconds;
  roster_.summary.bytes_moved += bytes_down;
  if (roster_.tracing) {
    roster_.trace.push_back(
        {device, kernel_.source().name, chunk, attempt.sent, now, attempt.bytes_up, bytes_down, timing});
  }

  Slot& slot = slots_[attempt.slot];
  Effort& effort = slot.first.work == 0 ? slot.first : slot.later;
  effort.work +=
      launch_.range.work_items() * static_cast<double>(chunk.count) / static_cast<double>(launch_.range.layers());
  // Learned rates serve for chunks of any size, so they leave out the cost of launching.
  const double net_seconds =
      std::max(timing.busy_seconds - schedule_.work().candidates[attempt.slot].launch_seconds, timing.busy_seconds / 4);
  effort.seconds += net_seconds;
  slot.compile_seconds += timing.compile_seconds;
  const Sample sample{attempt.chunk.count, timing.kernel.seconds(), timing.busy_seconds, timing.compile_seconds};
  assign(schedule_.finished(attempt.slot, sample, now), now);
  if (schedule_.unassigned() == 0) resume(now);
}

void LaunchRun::failed(DeviceId device, const Failed& event, double now) {
  if (event.attempt == AttemptId{}) {
    const auto& candidates = schedule_.work().candidates;
    const auto found = std::ranges::find(candidates, device, &Candidate::device);
    if (found != candidates.end()) give_up(static_cast<std::size_t>(found - candidates.begin()), {}, now);
    return;
  }
  const Attempt attempt = attempts_.extract(event.attempt).mapped();
  for_each_buffer(launch_, [&](const BufferArgument& argument) {
    const bool restored = attempt.guarded && memory_for(attempt.slot, argument) == head_memory;
    if (event.wrote_head && !restored && !bytes_at_risk(launch_, argument, in_range(attempt.chunk)).empty()) {
      fail(Fault::failed, "{} failed while it updated a buffer in place: {}", describe(roster_[device].device.facts),
           event.error);
    }
  });
  give_up(attempt.slot, {attempt.chunk}, now);
}

void LaunchRun::give_up(std::size_t slot, std::vector<Chunk> chunks, double now) {
  const std::deque<Chunk> waiting = std::exchange(slots_[slot].waiting, {});
  chunks.insert(chunks.end(), waiting.begin(), waiting.end());
  if (!std::exchange(slots_[slot].lost, true)) --slots_left_;
  assign(schedule_.lost(slot, chunks, now), now);
}

double LaunchRun::fraction_done() const {
  return static_cast<double>(schedule_.layers_done()) / static_cast<double>(schedule_.work().layers);
}

LaunchRun::Outcome LaunchRun::conclude() {
  Outcome outcome;
  std::map<DeviceId, Effort> efforts;
  outcome.predicted_end = schedule_.predicted_end();
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    const Slot& slot = slots_[i];
    if (slot.first.work == 0) continue;
    outcome.compile_seconds =
        outcome.devices.empty() ? slot.compile_seconds : std::min(outcome.compile_seconds, slot.compile_seconds);
    outcome.devices.push_back(device_of(i));
    // A glimpse of a device says little: its first chunk may have met a compiler, and tiny ones only latency.
    const Effort effort = slot.later.work > 0 ? slot.later : slot.first;
    const bool telling = slot.later.seconds > schedule_.work().candidates[i].launch_seconds || !adaptive_ ||
                         effort.work * 20 * static_cast<double>(slots_used_) > launch_.range.work_items();
    efforts[device_of(i)] = telling ? effort : Effort{};
  }
  if (const std::vector<double> speeds = schedule_.relative_speeds(); !speeds.empty()) {
    double work = 0;
    double expected = 0;
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      work += speeds[i] > 0 ? slots_[i].later.work : 0;
      expected += speeds[i] * slots_[i].later.seconds;
    }
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      const double seconds = slots_[i].later.seconds;
      if (speeds[i] > 0) efforts[device_of(i)] = {work * speeds[i] * seconds / expected, seconds};
    }
  }
  kernel_.ran(efforts);
  return outcome;
}

}  // namespace clsel
