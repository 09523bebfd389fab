#include "engine/placement.hpp"

#include <algorithm>
#include <numeric>

#include "engine/costs.hpp"

#include "schedule/deal.hpp"

namespace clsel {
namespace {

// In a launch this long, following the devices' speed is worth some moved slices. Where nothing moves, it is worth
// it as soon as a trial is cheap.
constexpr double longest_fixed_seconds = 2;
constexpr double longest_fixed_in_place_seconds = 0.02;

Chunk span_of(const std::vector<Chunk>& chunks) {
  const std::uint64_t first = std::ranges::min(chunks, {}, &Chunk::first).first;
  return {first, std::ranges::max(chunks, {}, &Chunk::first).end() - first};
}

// The device that has done nearly all of a launch, and would have been done no later alone.
std::optional<DeviceId> sufficient_device(const std::vector<Contribution>& contributions, double seconds) {
  if (contributions.empty()) return std::nullopt;
  const Contribution most = std::ranges::max(contributions, {}, &Contribution::share);
  const bool suffices = contributions.size() == 1 || (most.share > 0.9 && most.busy_seconds / most.share <= seconds);
  return suffices ? std::optional(most.device) : std::nullopt;
}

}  // namespace

// Leaves out the devices that cannot run the launch.
Placement Placer::describe(const Launch& launch, const KernelState& kernel, const std::vector<DeviceId>& devices,
                           bool cut) const {
  Placement placement{.work = {cut ? launch.range.layers() : 1, cut ? options_.chunks : 0}};
  auto& candidates = placement.work.candidates;
  for (const DeviceId device : devices) {
    if (const auto reason = kernel.why_unfit(launch, device)) {
      roster_.tally(device).note = *reason;
      continue;
    }
    placement.lodgings.push_back(memories_.lodge(device, launch, kernel.signature(device), launch.range.whole(), cut));
    candidates.push_back(describe_candidate(launch, launch.range.whole(), cut, device, placement.lodgings.back(),
                                            kernel, roster_, memories_));
  }
  // Probe times compare only if all have one.
  if (std::ranges::count(candidates, 0, &Candidate::prior) > 0) {
    for (Candidate& candidate : candidates) candidate.prior = 1;
  }
  return placement;
}

Placement Placer::describe_all(const Launch& launch, const KernelState& kernel, bool cut) const {
  std::vector<DeviceId> devices(roster_.size());
  for (std::size_t i = 0; i < devices.size(); ++i) devices[i] = device_at(i);
  Placement placement = describe(launch, kernel, devices, cut);
  if (placement.work.candidates.empty()) roster_.fail_for_lack_of_devices(kernel.source().name);
  return placement;
}

// A device that cannot hold the whole launch may still hold its home, and it streams only what the home lacks.
void Placer::settle_homes(const Launch& launch, const KernelState& kernel, Placement& placement) const {
  Work& work = placement.work;
  for (std::size_t slot = 0; slot < work.homes.size() && work.layers == launch.range.layers(); ++slot) {
    if (work.homes[slot].empty()) continue;
    Candidate& candidate = work.candidates[slot];
    const Chunk home = span_of(work.homes[slot]);
    Lodgings& lodgings = placement.lodgings[slot];
    lodgings = memories_.lodge(candidate.device, launch, kernel.signature(candidate.device), home, true);
    const Candidate at_home =
        describe_candidate(launch, home, true, candidate.device, lodgings, kernel, roster_, memories_);
    candidate.most_layers = at_home.most_layers;
    candidate.most_foreign_layers = at_home.most_foreign_layers;
    if (work.fixed && candidate.stream_layers > 0) candidate.stream_layers = at_home.stream_layers;
  }
}

std::optional<Placement> Placer::by_partition(const Launch& launch, const KernelState& kernel, std::uint64_t queued) {
  const bool use_all = options_.scheduler == Scheduler::learned;
  Partition* partition = partitions_.find(launch);
  // A spot check needs witnesses, so it needs all devices among the candidates.
  if (partition == nullptr || options_.spot_share > 0 || (!use_all && options_.scheduler != Scheduler::adaptive))
    return std::nullopt;
  const auto unfit = [&](DeviceId device) { return kernel.why_unfit(launch, device).has_value(); };
  const double seconds = partition->seconds();
  bool changed = false;
  if (partition->review_due(roster_.summary.launches) || std::ranges::any_of(partition->devices(), unfit)) {
    Work work = describe_all(launch, kernel, true).work;
    // The probe may be far off for this kernel, so a lone device gets no partner that the scheduler has not timed.
    if (!use_all && partition->devices().size() == 1 && !unfit(partition->devices()[0])) {
      std::erase_if(work.candidates, [&](const Candidate& candidate) {
        return candidate.learned_seconds == 0 && candidate.device != partition->devices()[0];
      });
    }
    changed = partition->review(work, use_all, roster_.summary.launches, queued);
  }
  // On one device, the scheduler finds out best whether the launch has grown worth splitting.
  if (partition->devices().size() == 1 && !changed) return std::nullopt;

  Placement placement = describe(launch, kernel, partition->devices(), true);
  const bool in_place =
      std::ranges::count(placement.work.candidates, 0, &Candidate::move_seconds) == std::ssize(partition->devices());
  const bool fixed = use_all || seconds < (in_place ? longest_fixed_in_place_seconds : longest_fixed_seconds);
  if (!fixed && in_place) return std::nullopt;
  if (!fixed) placement = describe_all(launch, kernel, true);

  Work& work = placement.work;
  std::vector<std::size_t> slot_of(roster_.size());
  for (std::size_t slot = 0; slot < work.candidates.size(); ++slot) slot_of[index(work.candidates[slot].device)] = slot;
  std::vector<std::size_t> slots;
  for (const DeviceId device : partition->devices()) slots.push_back(slot_of[index(device)]);
  deal_by_ends(slots, partition->ends(), work);
  work.fixed = fixed;
  if (fixed) {
    if (!in_place && work.chunks == 0) defer_edges(edge_layers(launch), work);
    placement.basis = Placement::Basis::partition;
    placement.predicted_seconds = partition->seconds();
    placement.moves_in = changed;
  }
  return placement;
}

Placement Placer::place_rest(const Launch& launch, const KernelState& kernel, std::vector<Chunk> done) const {
  Placement placement = describe_all(launch, kernel, true);
  deal(options_.scheduler, false, placement.work);
  placement.work.homes.clear();
  placement.work.done = std::move(done);
  placement.basis = Placement::Basis::rest;
  return placement;
}

Placement Placer::place(const Launch& launch, const KernelState& kernel, std::uint64_t queued) {
  const std::optional<std::string> whole = why_whole(launch);
  const Habit& habit = kernel.habit;
  const bool usual = follows_habit(launch, kernel);
  // Tasks are too unequal for shares that were right last time.
  if (auto kept = whole || usual || launch.stream != 0 ? std::nullopt : by_partition(launch, kernel, queued)) {
    settle_homes(launch, kernel, *kept);
    return std::move(*kept);
  }
  Placement placement =
      usual ? describe(launch, kernel, {habit.device()}, !whole) : describe_all(launch, kernel, !whole);
  Work& work = placement.work;
  if (usual)
    std::tie(placement.basis, placement.predicted_seconds) = std::pair(Placement::Basis::habit, habit.seconds());
  if (whole) {
    placement.reason = *whole;
    const std::size_t best = most_promising(work);
    work.candidates = {work.candidates[best]};
    placement.lodgings = {placement.lodgings[best]};
  } else if (work.candidates.size() == 1 && (!usual || roster_.size() == 1)) {
    placement.reason = roster_.size() == 1 ? lone_device_reason : "only one device can run it";
  }
  if (whole || usual) work.candidates[0].watchdog = false;
  if (!whole && options_.sample < 1) {
    const auto sampled = static_cast<std::uint64_t>(options_.sample * static_cast<double>(work.layers));
    work.layers = std::max({sampled, work.candidates[0].fill_layers, std::uint64_t{2}});
  }
  deal(options_.scheduler, needs_slices(launch), work);
  if (!whole) settle_homes(launch, kernel, placement);
  return placement;
}

// Another kernel may have spread the data meanwhile.
bool Placer::follows_habit(const Launch& launch, const KernelState& kernel) const {
  if (options_.spot_share > 0 || !kernel.habit.covers(launch) || kernel.why_unfit(launch, kernel.habit.device()))
    return false;
  const Partition* partition = roster_.size() > 1 ? partitions_.find(launch) : nullptr;
  return partition == nullptr || partition->devices().size() == 1;
}

std::optional<DeviceId> Placer::settled_device(const Launch& launch, const KernelState& kernel) const {
  // A kernel's first launch takes the long path, which times it and keeps the driver's compiler out of the summary.
  const DeviceId first = device_at(0);
  if (roster_.size() == 1 && options_.chunks == 0 && !roster_[first].device.facts.watchdog &&
      kernel.has_run_on(first)) {
    return kernel.why_unfit(launch, first) ? std::nullopt : std::optional(first);
  }
  return follows_habit(launch, kernel) ? std::optional(kernel.habit.device()) : std::nullopt;
}

void Placer::ran(const Launch& launch, KernelState& kernel, const Placement& placement,
                 const std::vector<Contribution>& contributions, double seconds) {
  if (placement.basis == Placement::Basis::rest) return;
  const bool may_stay = (options_.scheduler == Scheduler::adaptive || roster_.size() == 1) && options_.chunks == 0;
  if (placement.basis == Placement::Basis::habit) {
    kernel.habit.follow();
  } else if (const auto device = may_stay ? sufficient_device(contributions, seconds) : std::nullopt) {
    kernel.habit.confirm(launch, *device, seconds);
  } else {
    kernel.habit.drop();
  }
  kernel.spend(seconds);

  Partition* partition =
      roster_.size() == 1 || why_whole(launch) ? nullptr : partitions_.bind(launch, roster_.summary.launches);
  if (partition == nullptr) return;
  if (placement.basis != Placement::Basis::partition) return partition->adopt(contributions, seconds);
  if (!placement.moves_in) partition->measure(contributions, seconds);
}

}  // namespace clsel
