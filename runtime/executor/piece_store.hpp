#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string>

#include "model/ids.hpp"

namespace clsel {

/// Keeps the pieces of checkpoints: each as a file of the shared folder, or else all in one temporary file.
/// Thread-safe.
class PieceStore {
 public:
  explicit PieceStore(std::string shared_folder) : shared_folder_(std::move(shared_folder)) {}
  PieceStore(const PieceStore&) = delete;
  PieceStore& operator=(const PieceStore&) = delete;
  ~PieceStore();

  /// Throws if the shared folder does not take it. Any other failure is no error until the piece is needed.
  void store(PieceId piece, std::span<const std::byte> bytes);
  /// From the piece's byte `first` on.
  void load(PieceId piece, std::uint64_t first, std::span<std::byte> bytes);
  void drop(PieceId piece);

 private:
  struct Slot {
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;  // A power of two.
  };

  std::string path_of(PieceId piece) const;

  std::string shared_folder_;
  std::mutex mutex_;
  int file_ = -1;
  std::uint64_t file_end_ = 0;
  std::map<PieceId, Slot> slots_;
  std::multimap<std::uint64_t, std::uint64_t> free_offsets_;  // By the sizes of their slots.
};

}  // namespace clsel
