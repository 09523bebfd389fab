#pragma once

#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "model/buffer.hpp"
#include "model/region_map.hpp"

namespace clsel {

/// Contiguous bytes of a distributed buffer, as they were stored for a checkpoint.
struct Piece {
  PieceId id{};
  BufferRef buffer;
  ByteRange bytes;
  std::vector<ExecutorId> keepers;  ///< That have it on their disks. None if it is in the shared folder.
};

/// The part of the checkpoint that the head does not hold. A new checkpoint stores only what has changed, and bytes
/// without a piece are zeros.
class Pieces {
 public:
  using PiecePtr = std::shared_ptr<const Piece>;
  /// Those bytes of a piece that no later one has replaced.
  struct Current {
    PiecePtr piece;
    ByteRange bytes;
  };

  void change(BufferRef buffer, ByteRange bytes);
  /// Its pieces stay until the next checkpoint.
  void release(BufferRef buffer);
  /// Since the checkpoint. A replay needs room for them all.
  std::uint64_t released_bytes() const { return released_bytes_; }
  /// What the next checkpoint lacks.
  const std::map<BufferId, Extent>& changed() const { return changed_; }
  std::uint64_t changed_bytes() const;

  /// For the next checkpoint.
  PieceId add(BufferRef buffer, ByteRange bytes, std::vector<ExecutorId> keepers);
  /// The added ones may not have been stored.
  void abandon();
  /// Nothing may have changed since they were.
  void commit();
  /// Forgets all that has happened since the checkpoint.
  void roll_back();
  std::vector<Current> current() const;
  /// Those that have become useless since the last call.
  std::vector<PiecePtr> take_useless() { return std::exchange(useless_, {}); }

 private:
  std::map<BufferId, RegionMap<PiecePtr>> stored_;
  std::map<BufferId, Extent> changed_;
  std::set<BufferId> released_;
  std::vector<PiecePtr> added_;
  std::vector<PiecePtr> live_;
  std::vector<PiecePtr> useless_;
  std::uint64_t released_bytes_ = 0;
  std::uint64_t last_id_ = 0;
};

}  // namespace clsel
