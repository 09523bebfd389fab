#include "schedule/placement.hpp"

#include <algorithm>

#include "model/tuning.hpp"
#include "schedule/shares.hpp"

namespace clsel {
namespace {

Chunk span_of(const std::vector<Chunk>& chunks) {
  const std::uint64_t first = std::ranges::min(chunks, {}, &Chunk::first).first;
  return {first, std::ranges::max(chunks, {}, &Chunk::first).end() - first};
}

// On its one candidate, or 0 if that is unknown. The first chunk's upload and the last one's download overlap with
// nothing.
double seconds_alone(const Work& work) {
  const Candidate& candidate = work.candidates.front();
  if (candidate.learned_seconds == 0) return 0;
  const double period = std::max(candidate.learned_seconds, candidate.link_seconds);
  return candidate.upload_setup_seconds + candidate.link_setup_seconds + candidate.launch_seconds +
         (static_cast<double>(work.layers) + static_cast<double>(candidate.stream_layers) / 2) * period;
}

}  // namespace

Placement Layout::on_one(const Launch& launch, const KernelState& kernel, DeviceId device, bool cut) const {
  const Chunk whole = launch.range.whole();
  Placement placement{.work = {whole.count, 0, {Candidate{device}}}};
  const AllocationPlan& plan =
      placement.allocations.emplace_back(allocations_.plan(device, launch, kernel.signature(device), whole, cut));
  const double seconds = costs_.kernel_seconds(launch, kernel, device);
  double bytes = 0;
  for (const Place& place : plan.places) bytes += static_cast<double>(place.buffer.bytes);
  const bool overlaps = 2 * bytes > tuning::least_streamed_bytes && !has_merges(launch);
  if (cut && (plan.most_layers < whole.count || overlaps)) {
    Candidate candidate = costs_.describe(launch, kernel, {device, whole, &plan}, true);
    candidate.watchdog = false;
    if (candidate.stream_layers > 0 || plan.most_layers < whole.count) {
      placement.work.candidates = {candidate};
      placement.predicted_seconds = seconds_alone(placement.work);
      return placement;
    }
  }
  placement.chunks = {{0, launch.only.count > 0 ? launch.only : whole}};
  placement.chunk_seconds = {costs_.launch_seconds(device) + (seconds > 0 ? seconds : tuning::untimed_launch_seconds)};
  placement.predicted_seconds = seconds > 0 ? placement.chunk_seconds[0] : 0;
  return placement;
}

Placement Layout::along(const Launch& launch, const KernelState& kernel, std::span<const DeviceId> devices,
                        std::span<const double> ends) const {
  Placement placement{.work = {launch.range.layers(), options_.chunks}, .scheduler = options_.scheduler};
  Work& work = placement.work;
  work.fixed = true;
  std::vector<std::size_t> slots;
  for (const DeviceId device : devices) {
    slots.push_back(work.candidates.size());
    work.candidates.push_back({device});
  }
  partition_by_ends(slots, ends, work);
  for (const std::size_t slot : slots) {
    const Chunk home = work.homes[slot].empty() ? Chunk{0, 1} : work.homes[slot].front();
    const AllocationPlan& plan = placement.allocations.emplace_back(
        allocations_.plan(devices[slot], launch, kernel.signature(devices[slot]), home, true));
    work.candidates[slot] = costs_.describe(launch, kernel, {devices[slot], home, &plan}, true);
    // What stays at its home has no transfers to hide.
    if (uses_distributed(launch)) work.candidates[slot].stream_layers = 0;
  }
  // Short chunks limit what the journal saves only if their results go straight to the head.
  if (std::ranges::count(work.candidates, 0, &Candidate::stream_layers) == std::ssize(slots)) {
    for (const std::size_t slot : slots) work.candidates[slot].most_layers = placement.allocations[slot].most_layers;
  }
  const bool in_place = std::ranges::all_of(work.candidates, [](const Candidate& c) { return c.move_seconds == 0; });
  if (!in_place && work.chunks == 0) defer_edges(edge_layers(launch), work);
  plan_at_once_if_possible(launch, kernel, placement);
  return placement;
}

void Layout::plan_at_once_if_possible(const Launch& launch, const KernelState& kernel, Placement& placement) const {
  const Work& work = placement.work;
  bool possible = work.fixed && work.chunks <= work.candidates.size() && options_.spot_share == 0 &&
                  work.layers == launch.range.layers();
  for_each_buffer(launch, [&](const BufferArgument& argument) { possible = possible && !argument.shares_result(); });
  std::vector<Assignment> chunks;
  for (std::size_t slot = 0; slot < work.homes.size() && possible; ++slot) {
    const Candidate& candidate = work.candidates[slot];
    for (const Chunk chunk : work.homes[slot]) {
      possible = possible && kernel.stage(candidate.device) == KernelState::Stage::built &&
                 chunk.count <= candidate.most_layers &&
                 (candidate.stream_layers == 0 || chunk.count <= candidate.stream_layers);
      chunks.push_back({slot, chunk});
    }
  }
  if (!possible) return;
  std::vector<double> busy(work.candidates.size());
  for (const auto& [slot, chunk] : chunks) {
    const DeviceId device = placement.device(slot);
    const double whole = costs_.kernel_seconds(launch, kernel, device);
    placement.chunk_seconds.push_back(costs_.launch_seconds(device) +
                                      (whole > 0 ? whole : tuning::untimed_launch_seconds) *
                                          static_cast<double>(chunk.count) / static_cast<double>(work.layers));
    busy[slot] += placement.chunk_seconds.back();
  }
  placement.chunks = std::move(chunks);
  placement.predicted_seconds = kernel.fastest() ? std::ranges::max(busy) : 0;
}

Placement Layout::all_candidates(const Launch& launch, const KernelState& kernel) const {
  Placement placement{.work = {launch.range.layers(), options_.chunks}, .scheduler = options_.scheduler};
  auto& candidates = placement.work.candidates;
  for (const DeviceId device : devices_.ids()) {
    if (devices_[device].suspended) continue;
    if (const auto reason = kernel.why_unfit(launch, device)) {
      devices_[device].tally.note = *reason;
      continue;
    }
    const AllocationPlan& plan = placement.allocations.emplace_back(
        allocations_.plan(device, launch, kernel.signature(device), launch.range.whole(), true));
    candidates.push_back(costs_.describe(launch, kernel, {device, launch.range.whole(), &plan}, true));
  }
  // Probe times compare only if all have one.
  if (std::ranges::count(candidates, 0, &Candidate::prior) > 0) {
    for (Candidate& candidate : candidates) candidate.prior = 1;
  }
  if (candidates.size() == 1)
    placement.reasons = {{devices_.size() == 1 ? lone_device_reason : "only one device can run it"}};
  return placement;
}

// A device that cannot hold the whole launch may still hold its home, and it streams only what the home lacks.
void Layout::settle_homes(const Launch& launch, const KernelState& kernel, Placement& placement) const {
  Work& work = placement.work;
  for (std::size_t slot = 0; slot < work.homes.size() && work.layers == launch.range.layers(); ++slot) {
    if (work.homes[slot].empty()) continue;
    Candidate& candidate = work.candidates[slot];
    const Chunk home = span_of(work.homes[slot]);
    AllocationPlan& plan = placement.allocations[slot];
    plan = allocations_.plan(candidate.device, launch, kernel.signature(candidate.device), home, true);
    const Candidate at_home = costs_.describe(launch, kernel, {candidate.device, home, &plan}, true);
    candidate.most_layers = at_home.most_layers;
    candidate.most_foreign_layers = at_home.most_foreign_layers;
    if (work.fixed && candidate.stream_layers > 0) candidate.stream_layers = at_home.stream_layers;
  }
}

Placement Layout::by_scheduler(const Launch& launch, const KernelState& kernel, const Partition* partition) const {
  Placement placement = all_candidates(launch, kernel);
  Work& work = placement.work;
  if (options_.sample < 1) {
    const auto sampled = static_cast<std::uint64_t>(options_.sample * static_cast<double>(work.layers));
    work.layers = std::max({sampled, work.candidates[0].fill_layers, std::uint64_t{2}});
  }
  partition_for(options_.scheduler, needs_slices(launch), work);
  if (partition != nullptr) {
    std::vector<std::size_t> slot_of(devices_.size());
    for (std::size_t slot = 0; slot < work.candidates.size(); ++slot) slot_of[index(placement.device(slot))] = slot;
    std::vector<std::size_t> slots;
    for (const DeviceId device : partition->devices()) slots.push_back(slot_of[index(device)]);
    partition_by_ends(slots, partition->ends(), work);
  }
  settle_homes(launch, kernel, placement);
  if (work.candidates.size() == 1) placement.predicted_seconds = seconds_alone(work);
  plan_at_once_if_possible(launch, kernel, placement);
  return placement;
}

Placement Layout::rest(const Launch& launch, const KernelState& kernel, std::vector<Chunk> done) const {
  Placement placement = all_candidates(launch, kernel);
  partition_for(options_.scheduler, false, placement.work);
  placement.work.homes.clear();
  placement.work.done = std::move(done);
  return placement;
}

}  // namespace clsel
