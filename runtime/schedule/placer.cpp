#include "schedule/placer.hpp"

#include <algorithm>
#include <cmath>

#include "model/tuning.hpp"

namespace clsel {
namespace {

// A trial cannot tell whether the work is even, and a fixed split of uneven work may take twice as long. So after a
// trial, so many launches are handed out if that costs little.
constexpr std::uint32_t launches_taken_for_uneven = 8;

bool unexamined(const Launch& launch) {
  bool undeclared = false;
  for_each_buffer(launch, [&](const BufferArgument& argument) { undeclared |= argument.access == Access::undeclared; });
  return undeclared && !launch.findings;
}

bool is_uneven(const std::vector<Contribution>& contributions) {
  double sum = 0;
  for (const Contribution& part : contributions) sum += part.busy_seconds;
  return std::ranges::max(contributions, {}, &Contribution::busy_seconds).busy_seconds >
         tuning::uneven_ratio * sum / static_cast<double>(contributions.size());
}

}  // namespace

bool Placer::able(const Launch& launch, const KernelState& kernel, DeviceId device) const {
  return kernel.stage(device) == KernelState::Stage::built && !devices_[device].suspended &&
         !kernel.why_unfit(launch, device);
}

std::optional<Placement> Placer::place(const Launch& launch, KernelState& kernel, std::uint64_t queued,
                                       const std::vector<Chunk>& done, double now) {
  // Deciding takes time for each device, and each of their reports comes here.
  if (const auto& [device, runs] = refused_by_; runs > 0 && timeline.runs(device) == runs) return std::nullopt;
  refused_by_ = {};
  Record& record = records_[launch.kernel];
  if (std::ranges::none_of(devices_.ids(), [&](DeviceId device) { return able(launch, kernel, device); })) {
    for (const DeviceId device : devices_.ids()) {
      if (kernel.stage(device) == KernelState::Stage::unbuilt && devices_.usable(device) &&
          !kernel.why_unfit(launch, device))
        kernel.build_on(device);
    }
    return std::nullopt;
  }
  if (launch.only.count > 0) {
    const auto is_able = [&](DeviceId device) { return able(launch, kernel, device); };
    return layout_.on_one(launch, kernel, *std::ranges::find_if(devices_.ids(), is_able), false);
  }
  if (!done.empty()) return layout_.rest(launch, kernel, done);

  std::vector<Reason> reasons = kernel.reasons_whole(launch);
  const bool cut = reasons.empty();
  const bool told = options_.chunks > 0 || options_.sample < 1 || launch.stream != 0;
  const DeviceId first = device_at(0);
  std::optional<Placement> placement;
  if (uses_distributed(launch)) {
    placement = at_homes(launch, kernel, cut);
  } else if (devices_.size() == 1 && (!cut || (!told && kernel.has_run_on(first) && !devices_.facts(first).watchdog))) {
    placement = layout_.on_one(launch, kernel, first, cut);
    placement->reasons = {{lone_device_reason}};
    placement->timed = std::exchange(record.most_items, 1) == 0;
    placement->repeats = kernel.has_run_on(first) ? UINT32_MAX : 0;
  } else if (cut &&
             (told || devices_.size() == 1 || options_.scheduler != Scheduler::adaptive || options_.spot_share > 0)) {
    placement = as_told(launch, kernel, record, queued);
  } else if (cut && record.in_trial) {
    return std::nullopt;
  } else {
    const double whole_seconds = costs_.kernel_seconds(launch, kernel, kernel.fastest().value_or(first));
    const bool held = is_held(kernel, record, whole_seconds);
    if (cut && !held && needs_trial(launch, kernel, record)) {
      placement = in_chunks(launch, kernel, nullptr);
      if (placement) placement->trial = true;
      if (placement && record.most_items > 0) record.tried_sharer = true;
    } else {
      placement = decide(launch, kernel, record, cut, held, queued, now);
      if (placement) add_audit_terms(launch, whole_seconds, held, *placement);
    }
  }
  if (!placement) return std::nullopt;
  // For one device, footprints are seldom inferred.
  if (!cut && (devices_.size() > 1 || !unexamined(launch))) placement->reasons = std::move(reasons);
  placement->all_timed = options_.trace || launch.stream != 0 || options_.launch_timeout_seconds > 0 ||
                         (kernel.prints() && devices_.executors() > 1) ||
                         (placement->steers && placement->predicted_seconds > tuning::always_timed_seconds);
  placement->timed = placement->timed || placement->steers || placement->all_timed || !placement->at_once();
  return placement;
}

// The layers of a device that cannot run the launch go to its neighbour.
std::optional<Placement> Placer::at_homes(const Launch& launch, KernelState& kernel, bool cut) const {
  std::vector<DeviceId> devices;
  std::vector<double> ends;
  bool waits = false;
  for (const auto& [device, chunk] : homes_.divide(launch, cut)) {
    if (!devices_.usable(device) || kernel.why_unfit(launch, device)) continue;
    if (kernel.stage(device) == KernelState::Stage::unbuilt) kernel.build_on(device);
    waits = waits || kernel.stage(device) == KernelState::Stage::building;
    devices.push_back(device);
    ends.push_back(static_cast<double>(chunk.end()) / static_cast<double>(launch.range.layers()));
  }
  if (waits) return std::nullopt;
  if (devices.empty())
    devices = {*std::ranges::find_if(devices_.ids(), [&](DeviceId device) { return able(launch, kernel, device); })};
  Placement placement;
  if (devices.size() > 1) {
    ends.back() = 1;
    placement = layout_.along(launch, kernel, devices, ends);
  } else {
    const DeviceId device = devices.front();
    const bool fits =
        allocations_.plan(device, launch, kernel.signature(device), launch.range.whole(), false).refusal.empty();
    placement = layout_.on_one(launch, kernel, device, cut && !fits);
    placement.reasons = {{devices_.size() == 1 ? lone_device_reason : "it runs where its distributed buffer lies"}};
  }
  const bool is_new = std::ranges::any_of(devices, [&](DeviceId device) { return !kernel.has_run_on(device); });
  // Only timed chunks let a card's copies overlap with the kernels of other launches.
  placement.timed = is_new || (devices.size() == 1 && devices_.facts(devices.front()).type != DeviceType::cpu);
  placement.repeats = placement.timed ? 0 : UINT32_MAX;
  return placement;
}

// The audit's findings are stored with the kernels that they apply to.
bool Placer::is_held(KernelState& kernel, Record& record, double whole_seconds) {
  if (options_.scheduler != Scheduler::adaptive) return false;
  if (const double stored = std::exchange(record.recalled, true) ? 0 : kernel.recall_held_seconds(); stored > 0) {
    audit_.recall(stored);
    ++epoch_;
  }
  const bool held = audit_.holds(whole_seconds);
  if (held || audit_.proven_seconds() == 0) kernel.store_held_seconds(audit_.proven_seconds());
  return held;
}

void Placer::add_audit_terms(const Launch& launch, double whole_seconds, bool held, Placement& placement) const {
  SplitAudit::Terms& terms = placement.audit;
  terms.held = held;
  if (placement.trial) return;
  terms.whole_seconds = whole_seconds;
  if (terms.kernel_seconds == 0) terms.kernel_seconds = whole_seconds;
  if (placement.work.candidates.size() < 2) return;
  double bytes = 1;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (argument.writes())
      bytes += static_cast<double>(footprint(argument, launch.range, launch.range.whole()).writes.size());
  });
  terms.gather_seconds = bytes / costs_.bytes_per_second(card_of(placement.work.candidates.back().device));
}

bool Placer::needs_trial(const Launch& launch, const KernelState& kernel, const Record& record) const {
  // Each chunk of a trial pays for its private copies, which may cost far more than the whole launch.
  const DeviceId lead = kernel.fastest().value_or(device_at(0));
  const double whole_seconds =
      std::max(kernel.fastest() ? costs_.kernel_seconds(launch, kernel, lead) : 0, tuning::most_trial_seconds);
  if (costs_.sharing_seconds(launch, {&lead, 1}) > whole_seconds) return false;
  if (!kernel.fastest()) return true;
  if (launch.range.work_items() > tuning::retrial_ratio * record.most_items &&
      costs_.kernel_seconds(launch, kernel, *kernel.fastest()) > tuning::longest_fixed_uneven_seconds)
    return true;
  // A first launch often only sets things up. Among equal devices, taking its time for the next one's may lose much.
  // But a trial's small chunks make a short launch seem long, and the next one an exception, so trials get rarer.
  if (!kernel.confirmed() && kernel.has_equal(*kernel.fastest()) && record.launches_until_trial == 0 &&
      costs_.kernel_seconds(launch, kernel, *kernel.fastest()) > tuning::polling_seconds)
    return true;
  // Only the adaptive scheduler can time a device that shares the fastest one's cores.
  const std::optional<DeviceId> device = untried_sharer(kernel, record);
  return device && kernel.worth_a_try(*device);
}

std::optional<DeviceId> Placer::untried_sharer(const KernelState& kernel, const Record& record) const {
  if (record.tried_sharer || !kernel.fastest()) return std::nullopt;
  const CoreUse& lead = devices_[*kernel.fastest()].cores;
  for (const DeviceId device : devices_.ids()) {
    if (kernel.untried(device) && compete(devices_[device].cores, lead)) return device;
  }
  return std::nullopt;
}

// A scheduler that follows the devices' speed needs them to itself.
std::optional<Placement> Placer::in_chunks(const Launch& launch, const KernelState& kernel,
                                           const Partition* partition) const {
  if (std::ranges::any_of(devices_.ids(), [&](DeviceId device) { return timeline.runs(device) > 0; }))
    return std::nullopt;
  return layout_.by_scheduler(launch, kernel, partition);
}

std::optional<Placement> Placer::as_told(const Launch& launch, const KernelState& kernel, Record& record,
                                         std::uint64_t queued) {
  const bool learned = options_.scheduler == Scheduler::learned;
  if (!learned && options_.scheduler != Scheduler::even) return in_chunks(launch, kernel, nullptr);
  if (record.in_trial) return std::nullopt;
  // Tasks are too unequal for shares that were right last time, and a spot check may need any device.
  const bool keeps = learned && launch.stream == 0 && options_.spot_share == 0 && needs_slices(launch) &&
                     kernel.fastest() && partitions_.find(launch);
  const std::shared_ptr<Partition> partition = keeps ? partition_for(launch, offers(launch, kernel), queued) : nullptr;
  Placement placement = partition ? layout_.along(launch, kernel, partition->devices(), partition->ends())
                                  : layout_.by_scheduler(launch, kernel);
  placement.partition = partition;
  placement.trial = learned && !partition;
  placement.steers = true;
  if (!admits(placement)) return std::nullopt;
  if (!placement.trial) set_repeats(record, std::nullopt, placement);
  return placement;
}

Placement Placer::whole(const Launch& launch, const KernelState& kernel, Record& record, DeviceId device, bool cut) {
  Placement placement = layout_.on_one(launch, kernel, device, cut);
  set_repeats(record, device, placement);
  placement.timed = record.launches_until_timed == 0 || !kernel.has_run_on(device) ||
                    launch.range.work_items() > tuning::retrial_ratio * record.most_items;
  if (placement.timed) record.launches_until_timed = std::uint64_t{1} << 2 * std::min(record.streak - 1, 5U);
  if (!kernel.has_run_on(device)) placement.repeats = 0;
  return placement;
}

// The longer a decision has stood, the longer it is trusted.
void Placer::set_repeats(Record& record, std::optional<DeviceId> device, Placement& placement) const {
  record.streak = std::exchange(record.device, device) == device ? record.streak + 1 : 1;
  const double most =
      std::min<double>(tuning::most_repeats, tuning::longest_repeat_seconds / placement.predicted_seconds);
  placement.repeats = static_cast<std::uint32_t>(std::min(std::pow(2, std::min(record.streak, 20U)) - 2, most));
}

bool Placer::admits(const Placement& placement) {
  if (!placement.steers || !placement.at_once()) return true;
  const DeviceId device = placement.device(placement.chunks.back().slot);
  const std::size_t runs = timeline.runs(device);
  // A young partition may be far from balance.
  const bool too_early = placement.partition && runs >= 2 + placement.partition->age();
  // Once it has had to wait, the head lets several launches gather, so that they travel together.
  const double horizon = tuning::horizon_seconds / (backed_up_ && placement.chunks.size() > 1 ? 2 : 1);
  const auto own_runs = static_cast<std::size_t>(
      placement.chunks.end() -
      std::ranges::lower_bound(placement.chunks, placement.chunks.back().slot, {}, &Assignment::slot));
  if (!too_early) backed_up_ = runs > own_runs && timeline.backlog_seconds(device) > horizon;
  if (placement.partition && (too_early || backed_up_)) refused_by_ = {device, runs};
  return !too_early && !backed_up_;
}

void Placer::planned(const Launch& launch, const Placement& placement, double now) {
  Record& record = records_[launch.kernel];
  record.in_trial = record.in_trial || placement.trial;
  if (devices_.size() == 1) return;
  ++record.launches_since_decision;
  if (record.launches_until_timed > 0) --record.launches_until_timed;
  if (record.uneven_left > 0) --record.uneven_left;
  if (record.launches_until_trial > 0) --record.launches_until_trial;
  if (placement.trial) {
    record.launches_until_trial = record.trials < 2 ? 0 : std::uint64_t{1} << 2 * std::min(record.trials, 16U);
    ++record.trials;
    record.uneven_left = std::max(record.uneven_left, launches_taken_for_uneven);
    // A trial does not leave the data where the chosen way would, for any kernel.
    for (auto& [kernel, other] : records_) other.last_devices.clear();
  }
  recurring_.note(launch, placement.reasons.empty());
  if (placement.partition) partitions_.bind(launch, last_partition_ = placement.partition);
  latest_was_split_ = placement.partition != nullptr;
  latest_writes_.clear();
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (!argument.writes() || (!latest_was_split_ && placement.chunks.size() != 1)) return;
    // The hulls of columns meet although their bytes do not.
    const Region written = footprint(argument, launch.range, launch.range.whole()).writes;
    latest_writes_.emplace_back(argument.buffer.id, written.contiguous() ? written.hull() : ByteRange{});
  });
  const bool on_one = placement.at_once() && placement.chunks.size() == 1;
  launches_in_a_row_ = on_one ? launches_in_a_row(placement.device(placement.chunks.front().slot)) + 1 : 0;
  if (!placement.at_once()) return;
  last_device_ = placement.device(placement.chunks.back().slot);
  const double start = std::max(timeline.ready_at(launch, now), timeline.free_at(last_device_, now));
  timeline.add_launch(launch, start + std::max(placement.predicted_seconds, placement.chunk_seconds.back()));
}

void Placer::planned(const HostAccess& access) {
  if (devices_.size() > 1) recurring_.note(access);
}

void Placer::ended(const Launch& launch, const Placement& placement, double seconds) {
  if (homes_.any() && uses_distributed(launch)) return;
  if (devices_.size() > 1 && audit_.ended(launch.kernel, launch.range.work_items(), placement.audit, seconds)) ++epoch_;
  double modelled_seconds = placement.modelled_seconds;
  std::optional<DeviceId> whole_on;
  if (modelled_seconds == 0) {
    if (devices_.size() == 1 || !placement.at_once() || placement.predicted_seconds == 0) return;
    const DeviceId device = placement.device(placement.chunks.back().slot);
    if (!placement.partition) whole_on = device;
    modelled_seconds = placement.predicted_seconds + costs_.round_trip_seconds(device);
    // What a whole launch must fetch from the parts of a split one is a cost of that split.
    if (whole_on && placement.reasons.empty()) modelled_seconds -= placement.transfer_seconds;
  }
  if (placement.partition) placement.partition->count_launch();
  if (!whole_on && stale_splits_ > 0) {
    --stale_splits_;
    return pace_.discard_window();
  }
  if (!whole_on && ++records_[launch.kernel].splits_ended <= tuning::warming_splits) return pace_.discard_window();
  if (pace_.ended(launch.kernel, whole_on, modelled_seconds, seconds)) ++epoch_;
}

void Placer::ran(const Launch& launch, KernelState& kernel, const Placement& placement,
                 const std::vector<Contribution>& contributions, double seconds, double compile_seconds) {
  Record& record = records_[launch.kernel];
  if (placement.trial) record.in_trial = false;
  if (devices_.size() == 1 || contributions.empty()) return;
  record.most_items = std::max(record.most_items, launch.range.work_items());
  record.compile_seconds = std::max(record.compile_seconds, compile_seconds);
  kernel.spend(seconds);
  if (placement.partition) {
    if (placement.partition->measure(contributions)) ++epoch_;
    record.uneven_splits = is_uneven(contributions) ? record.uneven_splits + 1 : 0;
    if (record.uneven_splits >= tuning::uneven_splits) record.uneven_left = tuning::uneven_launches;
  } else if (placement.work.done.empty() && contributions.size() > 1 &&
             (!placement.work.fixed || options_.scheduler == Scheduler::learned)) {
    partitions_.bind(launch, std::make_shared<Partition>(Partition::adopt(contributions)));
  }
}

std::optional<DeviceId> Placer::usual_device(KernelId id, const KernelState& kernel) const {
  const auto record = records_.find(id);
  return record != records_.end() && record->second.device && kernel.fastest() ? record->second.device
                                                                               : kernel.fastest();
}

bool Placer::wants_footprints(KernelId kernel) {
  Record& record = records_[kernel];
  if (record.stays < tuning::launches_before_coarse) return true;
  const std::uint32_t doublings = std::min(record.stays - tuning::launches_before_coarse + 1, 32U);
  if (++record.coarse_launches <= std::min(std::uint64_t{1} << doublings, tuning::most_coarse_launches)) return false;
  record.coarse_launches = 0;
  return true;
}

void Placer::forget(BufferId buffer) {
  partitions_.forget(buffer);
  recurring_.forget(buffer);
  timeline.forget(buffer);
}

void Placer::forget(KernelId kernel) {
  records_.erase(kernel);
  pace_.forget(kernel);
}

void Placer::retime() {
  refused_by_ = {};
  ++epoch_;
  for (auto& [kernel, record] : records_) record.stays = record.streak = record.launches_until_timed = 0;
}

void Placer::reconsider() {
  retime();
  for (auto& [kernel, record] : records_) record.in_trial = false;
}

}  // namespace clsel
