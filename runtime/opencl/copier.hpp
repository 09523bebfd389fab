#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "model/device.hpp"
#include "opencl/staging.hpp"

namespace clsel {

/// Copies between host memory and one device, each by the fastest way: straight from pinned memory, through the
/// stagers, or plainly when it is small. One thread at a time for each direction.
class Copier {
 public:
  Copier(const cl::Context& context, const DeviceFacts& facts);

  /// Returns when the bytes have arrived. If it `may_leave` them under way and all are pinned, it returns their events
  /// at once instead.
  cl::Events copy(const std::vector<Copy>& copies, bool to_device, bool may_leave = false);

  /// Sets the stagers up now, and not only once the copies would have repaid them. Any thread may call it.
  void expect_large_copies();

  /// Pins memory where it lies, if the driver will. No copy may be under way.
  void pin(std::span<std::byte> memory);
  /// Undoes `pin`, if that had any effect.
  void unpin(std::span<std::byte> memory);

 private:
  struct Piece {
    Piece(const cl::Context& context, const cl::Queue& queue, std::span<std::byte> memory)
        : bytes(memory.size()), pinned(context, queue, memory.size(), memory.data()) {}
    std::size_t bytes;
    cl::PinnedMemory pinned;
  };

  struct Direction {
    std::uint64_t bytes = 0;  // Of its large copies.
    bool tried = false;
    std::optional<Stager> stager;
  };

  Stager* stager(bool to_device, std::uint64_t bytes);
  std::size_t pinned_bytes_at(std::byte* address) const;

  const cl::Context& context_;
  std::size_t piece_bytes_;
  cl::Queue up_queue_;
  cl::Queue down_queue_;
  std::map<std::byte*, Piece> pins_;
  std::size_t slab_bytes_;
  std::size_t staging_threads_;
  std::mutex mutex_;
  std::optional<ParallelMemcpy> crew_;
  std::array<Direction, 2> directions_;
};

}  // namespace clsel
