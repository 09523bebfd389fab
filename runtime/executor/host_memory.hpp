#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "model/buffer.hpp"
#include "model/device.hpp"

namespace clsel {

/// Huge pages are quicker to touch first, and to pin. But they keep addresses that differ by a power of two in one set
/// of the cache, which can halve the speed of a CPU's kernel that walks down a column. Buffers that all start at a
/// page's first byte meet in the same way, so `staggered` ones have usual pages, and start at varying multiples of 128.
enum class Paging : std::uint8_t { usual, staggered, huge };

/// Zeros in pages of their own, which take up room only once they are touched.
std::shared_ptr<std::byte> allocate_pages(std::uint64_t bytes, Paging paging = Paging::huge);

/// For the buffers of a process with these devices, best first.
Paging paging_for(std::span<const DeviceFacts> devices);

/// Where this process keeps each buffer. On the head that is the program's memory. On another rank it is a mirror,
/// of which only the pages that a device has used take up room. Copies refer to the same buffers. Thread-safe.
class HostMemory {
 public:
  explicit HostMemory(Paging paging);

  /// Pages for a new buffer.
  std::shared_ptr<std::byte> allocate(std::uint64_t bytes) const { return allocate_pages(bytes, paging_); }

  /// Without an `owner` that keeps it alive, the memory is only borrowed.
  void adopt(BufferId buffer, std::byte* data, const std::shared_ptr<std::byte>& owner);
  bool borrowed(BufferId buffer) const;
  /// A buffer that is not there yet starts as zeros.
  std::byte* find(BufferRef buffer) { return hold(buffer).get(); }
  /// Keeps the pages of a mirror from going away.
  std::shared_ptr<std::byte> hold(BufferRef buffer);
  void forget(BufferId buffer);
  /// Makes the bytes zeros, and gives their pages back. They must be from `allocate`.
  void discard(const Extent& extent);

  /// From now on `find` gives a copy of the buffer, and only `mirror` touches the adopted memory.
  void relocate(BufferRef buffer);
  bool relocated(BufferId buffer) const;
  /// Does nothing unless the buffer is relocated.
  void mirror(const Extent& extent, bool to_adopted);

 private:
  struct Buffers;
  std::shared_ptr<Buffers> buffers_;
  Paging paging_;
};

}  // namespace clsel
