#pragma once

#include "model/task.hpp"

namespace clsel {

/// Keeps the bytes of snapshots for as long as these live: in memory while they are few, and else in a temporary file.
/// Thread-safe.
class SnapshotStore {
 public:
  SnapshotStore();

  /// `buffer` is where the snapshot's buffer starts. A save that fails is no error until it is needed: then `restore`
  /// throws.
  void save(Snapshot& snapshot, const std::byte* buffer);
  void restore(const Snapshot& snapshot, std::byte* buffer);
  /// Time in saving.
  double seconds() const;

 private:
  struct Shared;
  struct Saved;
  std::shared_ptr<Shared> shared_;
};

}  // namespace clsel
