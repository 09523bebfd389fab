#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "model/buffer.hpp"

namespace clsel {

/// Bytes that a memory lacks, and who has them.
struct Gap {
  ByteRange range;
  std::optional<MemoryId> source;  ///< The head's memory where possible. Nothing when the last copy is lost.
};

/// Knows which memories hold the latest version of each byte of each buffer.
class Coherence {
 public:
  Coherence();
  ~Coherence();

  /// A new buffer lies in the head's memory.
  void add(BufferRef buffer);
  void remove(BufferId buffer);

  /// What `memory` lacks of `extent`, in ascending order.
  std::vector<Gap> gaps(const Extent& extent, MemoryId memory) const;

  /// Whether `gaps` would be empty.
  bool holds(const Extent& extent, MemoryId memory) const;
  /// The bytes of a buffer that no other memory has.
  std::vector<ByteRange> only_in(BufferId buffer, MemoryId memory) const;

  /// `memory` now holds the latest version too.
  void copied(const Extent& extent, MemoryId memory);
  /// `memory` made a new version, so every other copy is stale.
  void wrote(const Extent& extent, MemoryId memory);
  /// `memory` holds nothing of the buffer any more.
  void drop(BufferRef buffer, MemoryId memory);
  /// Everything in `memory` is gone.
  void lose(MemoryId memory);

 private:
  struct Buffers;
  std::unique_ptr<Buffers> buffers_;
};

}  // namespace clsel
