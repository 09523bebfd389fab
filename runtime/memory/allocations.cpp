#include "memory/allocations.hpp"

#include <algorithm>

#include "model/tuning.hpp"

namespace clsel {
namespace {

bool takes_room(const Place& place) { return place.residence != Residence::in_place; }
bool same_room(const Place& a, const Place& b) { return a.residence == b.residence && a.window == b.window; }

}  // namespace

void Allocations::add(BufferId buffer, std::uint64_t alignment, bool pinned) { buffers_[buffer] = {alignment, pinned}; }

void Allocations::remove(BufferId buffer) {
  for (const DeviceId device : users(buffer)) evict(device, buffer);
  buffers_.erase(buffer);
}

std::uint64_t Allocations::budget_bytes(DeviceId device) const {
  return static_cast<std::uint64_t>(tuning::card_budget_share *
                                    static_cast<double>(devices_.facts(device).memory_bytes));
}

const Allocations::Holding* Allocations::find(DeviceId device, BufferId buffer) const {
  const auto& holdings = cards_[index(device)].holdings;
  const auto found = holdings.find(buffer);
  return found != holdings.end() ? &found->second : nullptr;
}

Allocations::Holding& Allocations::holding(DeviceId device, BufferRef buffer) {
  buffers_.at(buffer.id).users.insert(device);
  return cards_[index(device)].holdings.try_emplace(buffer.id, Holding{{buffer}}).first->second;
}

bool Allocations::in_place(DeviceId device, BufferId buffer, const KernelSignature& signature) const {
  const std::uint64_t needed = devices_[device].in_place_alignment;
  // Other executors align buffers as their devices need.
  return needed != 0 &&
         (devices_.remote(device) || buffers_.at(buffer).alignment >= std::max(needed, signature.alignment));
}

AllocationPlan Allocations::plan(DeviceId device, const Launch& launch, const KernelSignature& signature, Chunk home,
                                 bool cut) const {
  const DeviceFacts& facts = devices_.facts(device);
  const bool on_head = facts.type == DeviceType::cpu && !devices_.remote(device);
  const auto kept = [&](BufferId buffer) {
    const Holding* held = find(device, buffer);
    return held != nullptr && held->place.residence == Residence::resident ? held->place.window : ByteRange{};
  };
  const auto fits_in_place = [&](BufferId buffer) { return in_place(device, buffer, signature); };
  return plan_allocations(
      launch, home, cut,
      {facts.memory_bytes,
       std::min(budget_bytes(device), on_head ? tuning::head_budget_bytes : AllocationPlan::unlimited),
       facts.max_allocation_bytes, signature.shiftable, std::cref(fits_in_place), std::cref(kept)});
}

// Buffers that lie there in another way than wanted, then those that have waited longest, then the launch's pins.
std::vector<BufferRef> Allocations::victims(DeviceId device, const AllocationPlan& plan) const {
  std::vector<BufferRef> chosen;
  std::uint64_t bytes = cards_[index(device)].bytes;
  for (const Place& place : plan.places) {
    if (!takes_room(place)) continue;
    const Holding* held = find(device, place.buffer.id);
    const bool misplaced = held != nullptr && !held->place.window.empty() && !same_room(held->place, place);
    if (misplaced) chosen.push_back(place.buffer);
    bytes += place.window.size() - (misplaced ? held->bytes() : held != nullptr ? held->place.window.size() : 0);
  }
  if (bytes <= budget_bytes(device)) return chosen;

  std::vector<std::tuple<bool, std::uint64_t, std::uint64_t, BufferId>> spare;
  for (const auto& [buffer, held] : cards_[index(device)].holdings) {
    const std::size_t position = position_of(plan.places, buffer);
    const bool wanted = position < plan.places.size() && takes_room(plan.places[position]);
    const std::uint64_t extra = held.bytes() - (wanted ? held.place.window.size() : 0);
    if (extra > 0 && std::ranges::count(chosen, buffer, &BufferRef::id) == 0)
      spare.emplace_back(wanted, held.last_use, extra, buffer);
  }
  std::ranges::sort(spare);
  for (auto next = spare.begin(); next != spare.end() && bytes > budget_bytes(device); ++next) {
    chosen.push_back(find(device, std::get<BufferId>(*next))->place.buffer);
    bytes -= std::get<2>(*next);
  }
  return chosen;
}

void Allocations::evict(DeviceId device, BufferId buffer) {
  Card& card = cards_[index(device)];
  if (const auto held = card.holdings.extract(buffer)) card.bytes -= held.mapped().bytes();
}

void Allocations::take(DeviceId device, const AllocationPlan& plan) {
  for (const Place& place : plan.places) {
    Holding& held = holding(device, place.buffer);
    if (!takes_room(place)) continue;
    cards_[index(device)].bytes += place.window.size() - held.place.window.size();
    held.place = place;
    held.last_use = ++uses_;
  }
}

bool Allocations::note_copy(DeviceId device, const Extent& extent, bool to_device) {
  if (!devices_.stages(device) || extent.buffer.bytes < tuning::least_pinned_bytes || extent.buffer.distributed())
    return false;
  Holding& held = holding(device, extent.buffer);
  held.staged_bytes[to_device ? 1 : 0] += extent.region.size();
  return !held.pinned && extent.region.size() >= tuning::least_pinned_bytes;
}

bool Allocations::pin_due(DeviceId device, BufferRef buffer) const {
  // The pages of a distributed buffer come and go.
  if (buffer.bytes < tuning::least_pinned_bytes || buffer.distributed()) return false;
  if (!devices_.stages(device) || !devices_.usable(device)) return false;
  const Holding* held = find(device, buffer.id);
  if (held != nullptr && held->pinned) return false;
  const bool used =
      held != nullptr && std::ranges::max(held->staged_bytes) >= tuning::passes_before_pinning * buffer.bytes;
  const std::uint64_t others = cards_[index(device)].bytes - (held != nullptr ? held->bytes() : 0);
  return (used || buffers_.at(buffer.id).pin_at_once) && others + 2 * buffer.bytes <= budget_bytes(device) / 2;
}

void Allocations::pin(DeviceId device, BufferRef buffer) {
  holding(device, buffer).pinned = true;
  cards_[index(device)].bytes += buffer.bytes;
}

bool Allocations::pinned(DeviceId device, BufferId buffer) const {
  const Holding* held = find(device, buffer);
  return held != nullptr && held->pinned;
}

}  // namespace clsel
