#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "model/device_table.hpp"
#include "model/region_map.hpp"

namespace clsel {

/// Which memories hold the latest version of each byte, once all that is planned has been done.
class MemoryTable {
 public:
  /// In the order in which they got the version, so the first has made it.
  using Holders = boost::container::small_vector<MemoryId, 4>;
  using Copies = RegionMap<Holders>;
  /// All that is known of one buffer at one moment. It never changes.
  using State = std::shared_ptr<const Copies>;

  /// Takes one change back.
  struct Undo {
    BufferId buffer{};
    State state;  ///< If null, the next two say what to put back.
    ByteRange range;
    Holders holders;
  };
  using UndoLog = boost::container::small_vector<Undo, 2>;

  /// Bytes that a memory lacks, and where they can be had.
  struct Gap {
    Region region;
    MemoryId source{};
  };

  explicit MemoryTable(const DeviceTable& devices) : devices_(devices) {}

  /// A new buffer lies in the head's memory. A `blank` one holds zeros.
  void add(BufferRef buffer, bool blank = false);
  void remove(BufferId buffer);

  /// The bytes of a blank buffer that nothing has been planned to write. Every memory starts with zeros there, so they
  /// need no copy.
  Region blank(const Extent& extent) const;
  bool has_blanks(BufferId buffer) const { return blanks_.contains(buffer); }
  /// Any Run may be the first to reach a device, so each must ask for zeros, also once no blanks are left.
  bool started_blank(BufferId buffer) const { return started_blank_.contains(buffer); }

  const Copies& copies(BufferId buffer) const { return *buffers_.at(buffer); }
  State state(BufferId buffer) const { return buffers_.at(buffer); }

  Region missing(const Extent& extent, MemoryId memory) const;
  bool holds(const Extent& extent, MemoryId memory) const;
  /// One for each source, which is a memory of the same executor where possible, and else the first holder. Blank bytes
  /// are left out.
  std::vector<Gap> gaps(const Extent& extent, MemoryId memory) const;
  /// The bytes that no other memory has.
  Region only_in(BufferRef buffer, MemoryId memory) const;

  /// `memory` now holds the latest version too.
  void copied(const Extent& extent, MemoryId memory, UndoLog* log = nullptr);
  /// `memory` has made a new version, so every other copy is stale.
  void wrote(const Extent& extent, MemoryId memory, UndoLog* log = nullptr);
  void set_state(BufferId buffer, const State& state, UndoLog& log);
  void undo(const UndoLog& log);

  /// `memory` no longer holds the bytes. That may leave some without a holder.
  void drop(const Extent& extent, MemoryId memory);
  Region lost(BufferRef buffer) const;

 private:
  template <class Change>
  void change(const Extent& extent, UndoLog* log, Change&& change);

  bool known_complete(BufferId buffer, MemoryId memory) const;

  const DeviceTable& devices_;
  std::unordered_map<BufferId, State> buffers_;
  std::unordered_map<BufferId, RegionMap<bool>> blanks_;
  std::unordered_set<BufferId> started_blank_;
  // Memories that were found to hold all of a buffer in several segments, and have lost nothing since.
  mutable std::unordered_map<BufferId, Holders> complete_;
};

}  // namespace clsel
