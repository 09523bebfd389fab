#pragma once

#include <set>
#include <unordered_map>

#include "memory/allocation_plan.hpp"
#include "model/device_table.hpp"
#include "model/kernel.hpp"

namespace clsel {

/// What the buffers take up on each device, and which of them are pinned.
class Allocations {
 public:
  explicit Allocations(const DeviceTable& devices) : devices_(devices), cards_(devices.size()) {}

  /// `alignment` is that of the buffer's address in the head's memory. One that is to be `pinned` is so at once, and
  /// any other when it has been staged a few times.
  void add(BufferId buffer, std::uint64_t alignment, bool pinned);
  /// The devices that have ever had the buffer.
  const std::set<DeviceId>& users(BufferId buffer) const { return buffers_.at(buffer).users; }
  void remove(BufferId buffer);

  /// Whether the device can run the kernel on the buffer where it lies in its executor's RAM.
  bool in_place(DeviceId device, BufferId buffer, const KernelSignature& signature) const;
  AllocationPlan plan(DeviceId device, const Launch& launch, const KernelSignature& signature, Chunk home,
                      bool cut) const;

  /// The buffers that must be evicted before the device can `take` the plan.
  std::vector<BufferRef> victims(DeviceId device, const AllocationPlan& plan) const;
  void evict(DeviceId device, BufferId buffer);
  void take(DeviceId device, const AllocationPlan& plan);

  /// Counts a copy between the head's memory and a card. Returns whether such copies may lead to pinning.
  bool note_copy(DeviceId device, const Extent& extent, bool to_device);
  bool pin_due(DeviceId device, BufferRef buffer) const;
  void pin(DeviceId device, BufferRef buffer);
  bool pinned(DeviceId device, BufferId buffer) const;

 private:
  struct Buffer {
    std::uint64_t alignment = 0;
    bool pin_at_once = false;
    std::set<DeviceId> users;
  };
  struct Holding {
    Place place;
    bool pinned = false;
    std::uint64_t last_use = 0;
    std::array<std::uint64_t, 2> staged_bytes{};  // From the device, and to it.

    // NVIDIA's driver sets as much device memory aside as it pins.
    std::uint64_t bytes() const { return place.window.size() + (pinned ? place.buffer.bytes : 0); }
  };
  struct Card {
    std::unordered_map<BufferId, Holding> holdings;
    std::uint64_t bytes = 0;
  };

  std::uint64_t budget_bytes(DeviceId device) const;
  const Holding* find(DeviceId device, BufferId buffer) const;
  Holding& holding(DeviceId device, BufferRef buffer);

  const DeviceTable& devices_;
  std::unordered_map<BufferId, Buffer> buffers_;
  std::vector<Card> cards_;
  std::uint64_t uses_ = 0;
};

}  // namespace clsel
