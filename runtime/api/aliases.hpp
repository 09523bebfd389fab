#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>

#include "model/region_map.hpp"
#include "model/task.hpp"

namespace clsel {

/// Keeps buffers that overlap in the program's memory consistent. Shared bytes belong to the buffer that last used
/// them, and pass to another through the head.
class Aliases {
 public:
  /// The buffer that has exactly this memory, if any.
  std::optional<BufferId> find(const std::byte* data, std::uint64_t bytes) const;
  /// Returns the buffers that it overlaps.
  std::set<BufferId> add(BufferRef buffer, const std::byte* data);
  void remove(BufferId buffer);

  /// Rejects a launch that would write bytes through one buffer and use them through another.
  void refuse_overlap(std::span<const HostAccess> accesses) const;
  /// The host tasks that must come before a task with these accesses.
  std::vector<HostTask> before(std::span<const HostAccess> accesses);
  /// Those that keep the buffer's results in the others, before it ends.
  std::vector<HostTask> before_removal(BufferId buffer);
  bool overlaps_another(BufferId buffer) const { return pairs_.contains(buffer); }
  bool any() const { return !pairs_.empty(); }

 private:
  struct Buffer {
    BufferRef ref;
    ByteRange addresses;
  };
  // Of one buffer, about another.
  struct Use {
    bool read = false;  // Since the shared bytes last passed between them.
    bool written = false;
  };

  Extent shared(BufferId buffer, BufferId other) const;
  HostTask pass(BufferId from, BufferId to);

  std::map<BufferId, Buffer> buffers_;
  RegionMap<std::set<BufferId>> by_address_;
  std::map<BufferId, std::map<BufferId, Use>> pairs_;
};

}  // namespace clsel
