#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "model/buffer.hpp"

namespace clsel {

/// Zeros in pages of their own, which take up room only once they are touched.
std::shared_ptr<std::byte> allocate_pages(std::uint64_t bytes);

/// Where this process keeps each buffer. On the head that is the program's memory. On another rank it is a mirror,
/// of which only the pages that a device has used take up room. Thread-safe.
class HostMemory {
 public:
  /// The memory stays the caller's.
  void adopt(BufferId buffer, std::byte* data);
  /// A buffer that is not there yet starts as zeros.
  std::byte* find(BufferRef buffer);
  std::vector<std::span<std::byte>> spans(const std::vector<Extent>& extents);
  void forget(BufferId buffer);

 private:
  std::mutex mutex_;
  std::unordered_map<BufferId, std::shared_ptr<std::byte>> buffers_;
};

}  // namespace clsel
