#include "worker/host_memory.hpp"

#include <sys/mman.h>

#include <cstring>
#include <mutex>
#include <unordered_map>
#include <utility>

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

struct HostMemory::Buffers {
  struct Buffer {
    std::shared_ptr<std::byte> data;
    std::byte* adopted = nullptr;
  };
  std::mutex mutex;
  std::unordered_map<BufferId, Buffer> known;
  std::vector<std::shared_ptr<std::byte>> left_behind;  // A hung driver may still write there.
};

HostMemory::HostMemory() : buffers_(std::make_shared<Buffers>()) {}

void HostMemory::adopt(BufferId buffer, std::byte* data) {
  const std::lock_guard lock(buffers_->mutex);
  buffers_->known[buffer] = {{data, [](std::byte*) {}}, data};
}

std::shared_ptr<std::byte> HostMemory::hold(BufferRef buffer) {
  const std::lock_guard lock(buffers_->mutex);
  std::shared_ptr<std::byte>& data = buffers_->known[buffer.id].data;
  if (!data) data = allocate_pages(buffer.bytes);
  return data;
}

void HostMemory::relocate(BufferRef buffer) {
  std::shared_ptr<std::byte> copy = allocate_pages(buffer.bytes);
  std::memcpy(copy.get(), find(buffer), buffer.bytes);
  const std::lock_guard lock(buffers_->mutex);
  buffers_->left_behind.push_back(std::exchange(buffers_->known[buffer.id].data, std::move(copy)));
}

void HostMemory::mirror(const Extent& extent, bool to_adopted) {
  const std::lock_guard lock(buffers_->mutex);
  const Buffers::Buffer& buffer = buffers_->known.at(extent.buffer.id);
  std::byte* copy = buffer.data.get() + extent.range.begin;
  std::byte* adopted = buffer.adopted + extent.range.begin;
  std::memcpy(to_adopted ? adopted : copy, to_adopted ? copy : adopted, extent.range.size());
}

std::vector<std::span<std::byte>> HostMemory::spans(const std::vector<Extent>& extents) {
  std::vector<std::span<std::byte>> found;
  found.reserve(extents.size());
  for (const Extent& extent : extents)
    found.emplace_back(find(extent.buffer) + extent.range.begin, extent.range.size());
  return found;
}

void HostMemory::forget(BufferId buffer) {
  const std::lock_guard lock(buffers_->mutex);
  buffers_->known.erase(buffer);
}

}  // namespace clsel
