#pragma once

#include <deque>
#include <unordered_map>

#include "coherence/coherence.hpp"
#include "engine/roster.hpp"

namespace clsel {

/// Keeps track of the buffers, and brings bytes from devices back to the head.
class Memories {
 public:
  explicit Memories(Roster& roster) : roster_(roster) {}

  /// `alignment` is that of the buffer's address in the head's memory.
  void add(BufferRef buffer, std::uint64_t alignment);
  void remove(BufferId buffer);

  /// Where a kernel on `device` finds the buffer: the head's memory if the device can work there, else its own.
  MemoryId memory_for(DeviceId device, BufferId buffer, std::uint64_t kernel_alignment) const;

  /// Whether the head holds the extent. If not, it is being fetched; ask again after the next `fetched`.
  /// Throws when the only copy was lost.
  bool bring_to_head(const Extent& extent, double now);
  void fetched(DeviceId device, const Fetched& event, double now);
  bool fetching() const { return !fetches_.empty(); }

  void lose(DeviceId device);

  Coherence coherence;

 private:
  struct PendingFetch {
    DeviceId device;
    Extent extent;
    double sent;
  };

  Roster& roster_;
  std::unordered_map<BufferId, std::uint64_t> alignments_;
  std::deque<PendingFetch> fetches_;
};

}  // namespace clsel
