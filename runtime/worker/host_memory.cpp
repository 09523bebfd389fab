#include "worker/host_memory.hpp"

#include <sys/mman.h>

#include "model/error.hpp"
#include "model/text.hpp"

namespace clsel {

std::shared_ptr<std::byte> allocate_pages(std::uint64_t bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) {
    fail(Fault::failed, "the host has no room for a buffer of {}", format_bytes(static_cast<double>(bytes)));
  }
  madvise(pages, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(pages), [bytes](std::byte* data) { munmap(data, bytes); }};
}

void HostMemory::adopt(BufferId buffer, std::byte* data) {
  const std::lock_guard lock(mutex_);
  buffers_[buffer] = {data, [](std::byte*) {}};
}

std::byte* HostMemory::find(BufferRef buffer) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<std::byte>& data = buffers_[buffer.id];
  if (!data) data = allocate_pages(buffer.bytes);
  return data.get();
}

std::vector<std::span<std::byte>> HostMemory::spans(const std::vector<Extent>& extents) {
  std::vector<std::span<std::byte>> found;
  found.reserve(extents.size());
  for (const Extent& extent : extents)
    found.emplace_back(find(extent.buffer) + extent.range.begin, extent.range.size());
  return found;
}

void HostMemory::forget(BufferId buffer) {
  const std::lock_guard lock(mutex_);
  buffers_.erase(buffer);
}

}  // namespace clsel
