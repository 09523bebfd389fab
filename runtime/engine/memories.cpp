#include "engine/memories.hpp"

#include <algorithm>

#include "model/error.hpp"

namespace clsel {

void Memories::add(BufferRef buffer, std::uint64_t alignment) {
  coherence.add(buffer);
  alignments_[buffer.id] = alignment;
}

void Memories::remove(BufferId buffer) {
  coherence.remove(buffer);
  alignments_.erase(buffer);
}

MemoryId Memories::memory_for(DeviceId device, BufferId buffer, std::uint64_t kernel_alignment) const {
  const std::uint64_t needed = roster_[device].in_place_alignment;
  return needed != 0 && alignments_.at(buffer) >= std::max(needed, kernel_alignment) ? head_memory : memory_of(device);
}

bool Memories::bring_to_head(const Extent& extent, double now) {
  const std::vector<Gap> gaps = coherence.gaps(extent, head_memory);
  for (const Gap& gap : gaps) {
    if (!gap.source) {
      const auto& devices = roster_.summary.devices;
      const auto culprit = std::ranges::find(devices, true, &DeviceSummary::failed);
      fail(Fault::failed, "the only copy of some results was lost with {} ({}): {}", culprit->name, culprit->id,
           culprit->note);
    }
    const auto overlaps = [&](const PendingFetch& fetch) {
      return fetch.extent.buffer.id == extent.buffer.id && !intersect(fetch.extent.range, gap.range).empty();
    };
    if (std::ranges::any_of(fetches_, overlaps)) continue;
    fetches_.push_back({owner_of(*gap.source), {extent.buffer, gap.range}, now});
    roster_.send(fetches_.back().device, Fetch{{fetches_.back().extent}});
  }
  return gaps.empty();
}

void Memories::fetched(DeviceId device, const Fetched& event, double now) {
  const auto fetch = std::ranges::find(fetches_, device, &PendingFetch::device);
  const std::uint64_t bytes = total_bytes(event.downloads);
  coherence.copied(fetch->extent, head_memory);
  roster_.summary.bytes_moved += bytes;
  if (roster_.tracing)
    roster_.trace.push_back({.device = device, .sent = fetch->sent, .received = now, .bytes_down = bytes});
  fetches_.erase(fetch);
}

void Memories::lose(DeviceId device) {
  coherence.lose(memory_of(device));
  std::erase_if(fetches_, [&](const PendingFetch& fetch) { return fetch.device == device; });
}

}  // namespace clsel
