#include "engine/memories.hpp"

#include <algorithm>

namespace clsel {
namespace {

// What a CPU device of the head allocates is a second copy in the head's memory.
constexpr std::uint64_t head_budget_bytes = 256 << 20;
constexpr std::uint64_t least_pinned_bytes = 2 << 20;
// Pinning costs about as much as staging a few times, and a buffer that has come this far tends to come again.
constexpr std::uint64_t passes_before_pinning = 2;

bool takes_room(const Place& place) { return place.lodging != Lodging::in_place; }
bool same_room(const Place& a, const Place& b) { return a.lodging == b.lodging && a.window == b.window; }

}  // namespace

void Memories::add(BufferRef buffer, std::uint64_t alignment, bool allocated) {
  coherence.add(buffer);
  buffers_[buffer.id] = {alignment, allocated};
}

bool Memories::remove(BufferId buffer) {
  for (std::size_t i = 0; i < holdings_.size(); ++i) {
    const auto held = holdings_[i].extract(buffer);
    if (held && held.mapped().pinned)
      roster_.send(device_at(i), Pin{roster_.new_attempt(), held.mapped().place.buffer, false});
    roster_.members[i].staged.erase(buffer);
  }
  if (!roster_.quiet()) return false;
  coherence.remove(buffer);
  journal.forget(buffer);
  buffers_.erase(buffer);
  return true;
}

bool Memories::in_place(DeviceId device, BufferId buffer, const KernelSignature& signature) const {
  const std::uint64_t needed = roster_[device].in_place_alignment;
  // Another rank's mirror is made of whole pages.
  return needed != 0 &&
         (roster_.remote(device) || buffers_.at(buffer).alignment >= std::max(needed, signature.alignment));
}

Lodgings Memories::lodge(DeviceId device, const Launch& launch, const KernelSignature& signature, Chunk home,
                         bool cut) const {
  const DeviceFacts& facts = roster_[device].device.facts;
  const bool on_head = facts.type == DeviceType::cpu && !roster_.remote(device);
  const Holdings& held = holdings_[index(device)];
  const auto kept = [&held](BufferId buffer) {
    const auto found = held.find(buffer);
    return found != held.end() && found->second.place.lodging == Lodging::resident ? found->second.place.window
                                                                                   : ByteRange{};
  };
  const auto fits_in_place = [&](BufferId buffer) { return in_place(device, buffer, signature); };
  return clsel::lodge(
      launch, home, cut,
      {facts.memory_bytes, std::min(budget_bytes(device), on_head ? head_budget_bytes : Lodgings::unlimited),
       facts.max_allocation_bytes, signature.shiftable, std::cref(fits_in_place), kept});
}

MemoryId Memories::memory_at(DeviceId device, const Place& place) const {
  const bool own = place.lodging == Lodging::resident || (place.lodging == Lodging::in_place && roster_.remote(device));
  return own ? memory_of(device) : head_memory;
}

// Buffers that lie there in another way than wanted, then those that have waited longest, then the launch's pins.
std::vector<BufferId> Memories::victims(DeviceId device, const Lodgings& lodgings) const {
  std::vector<BufferId> chosen;
  std::vector<std::tuple<bool, std::uint64_t, std::uint64_t, BufferId>> spare;
  std::uint64_t bytes = 0;
  for (const Place& place : lodgings.places) bytes += takes_room(place) ? place.window.size() : 0;
  for (const auto& [buffer, holding] : holdings_[index(device)]) {
    const std::size_t position = position_of(lodgings.places, buffer);
    const bool wanted = position < lodgings.places.size() && takes_room(lodgings.places[position]);
    if (wanted && !holding.place.window.empty() && !same_room(holding.place, lodgings.places[position])) {
      chosen.push_back(buffer);
    } else if (const std::uint64_t extra = holding.bytes() - (wanted ? holding.place.window.size() : 0); extra > 0) {
      spare.emplace_back(wanted, holding.last_use, extra, buffer);
      bytes += extra;
    }
  }
  std::ranges::sort(spare);
  for (auto next = spare.begin(); next != spare.end() && bytes > budget_bytes(device); ++next) {
    chosen.push_back(std::get<BufferId>(*next));
    bytes -= std::get<2>(*next);
  }
  return chosen;
}

bool Memories::evict(DeviceId device, BufferId buffer, double now) {
  const BufferRef ref = holdings_[index(device)].at(buffer).place.buffer;
  bool saved = true;
  for (const ByteRange range : coherence.only_in(buffer, memory_of(device)))
    saved = transfers.bring_to_head({ref, range}, now) && saved;
  if (!saved) return false;
  coherence.drop(ref, memory_of(device));
  holdings_[index(device)].erase(buffer);
  roster_.members[index(device)].staged.erase(buffer);
  if (roster_[device].started) roster_.send(device, Evict{buffer});
  return true;
}

bool Memories::make_room(DeviceId device, const Lodgings& lodgings, double now) {
  bool ready = true;
  for (const BufferId buffer : victims(device, lodgings)) ready = evict(device, buffer, now) && ready;
  if (!ready) return false;
  for (const Place& place : lodgings.places) {
    if (!takes_room(place)) continue;
    Holding& holding = holdings_[index(device)][place.buffer.id];
    holding = {place, holding.pinned, ++uses_};
  }
  return true;
}

bool Memories::settled(DeviceId device, const Lodgings& lodgings) const {
  const Holdings& held = holdings_[index(device)];
  return std::ranges::all_of(lodgings.places, [&](const Place& place) {
    if (!takes_room(place)) return place.window == place.buffer.whole();
    const auto found = held.find(place.buffer.id);
    return place.lodging == Lodging::resident && found != held.end() && same_room(found->second.place, place);
  });
}

void Memories::pin_if_due(DeviceId device, BufferRef buffer) {
  const Roster::Member& member = roster_[device];
  if (!roster_.stages(device) || roster_.failed(device) || buffer.bytes < least_pinned_bytes ||
      pinned(device, buffer.id))
    return;
  const auto staged = member.staged.find(buffer.id);
  const bool used =
      staged != member.staged.end() && std::ranges::max(staged->second) >= passes_before_pinning * buffer.bytes;
  if (!used && !buffers_.at(buffer.id).allocated) return;
  Holdings& held = holdings_[index(device)];
  std::uint64_t bytes = 2 * buffer.bytes;
  for (const auto& [other, holding] : held) bytes += other != buffer.id ? holding.bytes() : 0;
  if (bytes > budget_bytes(device) / 2) return;
  held.try_emplace(buffer.id, Holding{{buffer}}).first->second.pinned = true;
  roster_.send(device, Pin{roster_.new_attempt(), buffer, true});
}

bool Memories::pinned(DeviceId device, BufferId buffer) const {
  const auto found = holdings_[index(device)].find(buffer);
  return found != holdings_[index(device)].end() && found->second.pinned;
}

void Memories::lose(DeviceId device) {
  coherence.lose(memory_of(device));
  transfers.lose(device);
}

}  // namespace clsel
