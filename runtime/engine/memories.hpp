#pragma once

#include <unordered_map>

#include "engine/lodging.hpp"
#include "engine/transfers.hpp"

namespace clsel {

/// Keeps track of the buffers: where they lie, and what they take up on each device.
class Memories {
 public:
  explicit Memories(Roster& roster)
      : journal(roster, coherence, roster.options.spot_share > 0),
        transfers(roster, coherence, journal),
        roster_(roster),
        holdings_(roster.size()) {}

  /// `alignment` is that of the buffer's address in the head's memory. One that clsel has `allocated` is pinned
  /// at once, and any other when it has been staged a few times.
  void add(BufferRef buffer, std::uint64_t alignment, bool allocated);
  /// Whether it is gone. If not, a device is unpinning it.
  bool remove(BufferId buffer);

  /// Whether the device can run the kernel on the buffer where it lies in its process.
  bool in_place(DeviceId device, BufferId buffer, const KernelSignature& signature) const;
  Lodgings lodge(DeviceId device, const Launch& launch, const KernelSignature& signature, Chunk home, bool cut) const;
  /// The memory whose version of the bytes a chunk at this place reads, and where its results end up.
  MemoryId memory_at(DeviceId device, const Place& place) const;

  /// Whether the device has the room that the lodgings need. If not, results are on their way out of it; ask again
  /// after an arrival. No chunk may be under way.
  bool make_room(DeviceId device, const Lodgings& lodgings, double now);
  /// Whether `make_room` would have nothing to do.
  bool settled(DeviceId device, const Lodgings& lodgings) const;

  /// Starts pinning the buffer for the device if that is due. Nothing else may be under way until the answer.
  void pin_if_due(DeviceId device, BufferRef buffer);
  bool pinned(DeviceId device, BufferId buffer) const;

  void lose(DeviceId device);

  Coherence coherence;
  Journal journal;
  Transfers transfers;

 private:
  struct Buffer {
    std::uint64_t alignment = 0;
    bool allocated = false;
  };
  struct Holding {
    Place place;
    bool pinned = false;
    std::uint64_t last_use = 0;

    // NVIDIA's driver sets as much device memory aside as it pins.
    std::uint64_t bytes() const { return place.window.size() + (pinned ? place.buffer.bytes : 0); }
  };
  using Holdings = std::unordered_map<BufferId, Holding>;

  std::uint64_t budget_bytes(DeviceId device) const { return roster_[device].device.facts.memory_bytes / 10 * 9; }
  std::vector<BufferId> victims(DeviceId device, const Lodgings& lodgings) const;
  bool evict(DeviceId device, BufferId buffer, double now);

  Roster& roster_;
  std::unordered_map<BufferId, Buffer> buffers_;
  std::vector<Holdings> holdings_;
  std::uint64_t uses_ = 0;
};

}  // namespace clsel
