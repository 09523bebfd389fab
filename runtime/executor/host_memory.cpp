#include "executor/host_memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "model/error.hpp"
#include "model/text.hpp"

namespace clsel {
namespace {

constexpr std::uint64_t page_bytes = 4096;

void zero_pages(std::byte* data, std::uint64_t bytes) {
  const std::uint64_t before = std::min(bytes, -reinterpret_cast<std::uintptr_t>(data) % page_bytes);
  const std::uint64_t whole = (bytes - before) / page_bytes * page_bytes;
  std::memset(data, 0, before);
  // Locked pages cannot be given back.
  if (whole > 0 && madvise(data + before, whole, MADV_DONTNEED) != 0) std::memset(data + before, 0, whole);
  std::memset(data + before + whole, 0, bytes - before - whole);
}

}  // namespace

std::shared_ptr<std::byte> allocate_pages(std::uint64_t bytes, Paging paging) {
  // An odd multiple, so that all 32 places get their turn.
  constexpr std::uint64_t step_bytes = 5 * std::uint64_t{128};
  static std::atomic<std::uint64_t> count = 0;
  const std::uint64_t skipped = paging == Paging::staggered ? count++ * step_bytes % 4096 : 0;
  const std::uint64_t mapped = bytes + std::min(skipped, UINT64_MAX - bytes);
  void* pages = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) {
    fail(Fault::failed, "the host has no room for a buffer of {}", format_bytes(static_cast<double>(bytes)));
  }
  if (paging == Paging::huge) madvise(pages, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(pages) + skipped, [pages, mapped](std::byte*) { munmap(pages, mapped); }};
}

Paging paging_for(std::span<const DeviceFacts> devices) {
  if (devices.empty() || devices.front().type != DeviceType::cpu) return Paging::huge;
  // Other CPU drivers may work in place only at the start of a page.
  const auto needs_no_page = [](const DeviceFacts& device) {
    return device.type != DeviceType::cpu || device.platform == pocl_platform;
  };
  return std::ranges::all_of(devices, needs_no_page) ? Paging::staggered : Paging::usual;
}

struct HostMemory::Buffers {
  struct Buffer {
    std::shared_ptr<std::byte> data;
    std::byte* adopted = nullptr;
    bool borrowed = false;

    bool relocated() const { return adopted != nullptr && adopted != data.get(); }
  };
  std::mutex mutex;
  std::unordered_map<BufferId, Buffer> known;
  std::vector<std::shared_ptr<std::byte>> left_behind;  // A hung driver may still write there.
};

HostMemory::HostMemory(Paging paging) : buffers_(std::make_shared<Buffers>()), paging_(paging) {}

void HostMemory::adopt(BufferId buffer, std::byte* data, const std::shared_ptr<std::byte>& owner) {
  const std::lock_guard lock(buffers_->mutex);
  buffers_->known[buffer] = {{owner, data}, data, owner == nullptr};
}

bool HostMemory::borrowed(BufferId buffer) const {
  const std::lock_guard lock(buffers_->mutex);
  const auto found = buffers_->known.find(buffer);
  return found != buffers_->known.end() && found->second.borrowed && !found->second.relocated();
}

bool HostMemory::relocated(BufferId buffer) const {
  const std::lock_guard lock(buffers_->mutex);
  const auto found = buffers_->known.find(buffer);
  return found != buffers_->known.end() && found->second.relocated();
}

std::shared_ptr<std::byte> HostMemory::hold(BufferRef buffer) {
  const std::lock_guard lock(buffers_->mutex);
  std::shared_ptr<std::byte>& data = buffers_->known[buffer.id].data;
  if (!data) data = allocate(buffer.bytes);
  return data;
}

void HostMemory::relocate(BufferRef buffer) {
  std::shared_ptr<std::byte> copy = allocate(buffer.bytes);
  // A rank may hold only a small part of a buffer. The rest reads as zeros, and takes no room until it is written.
  static const std::array<std::byte, page_bytes> zeros{};
  constexpr std::uint64_t step_bytes = 16 << 20;
  std::byte* old = find(buffer);
  for (std::uint64_t step = 0; step < buffer.bytes; step += step_bytes) {
    const std::uint64_t end = std::min(step + step_bytes, buffer.bytes);
    for (std::uint64_t begin = step; begin < end; begin += zeros.size()) {
      const std::size_t bytes = std::min(zeros.size(), end - begin);
      if (std::memcmp(old + begin, zeros.data(), bytes) != 0) std::memcpy(copy.get() + begin, old + begin, bytes);
    }
    // There may be no room for two copies.
    if (buffer.distributed()) zero_pages(old + step, end - step);
  }
  const std::lock_guard lock(buffers_->mutex);
  buffers_->left_behind.push_back(std::exchange(buffers_->known[buffer.id].data, std::move(copy)));
}

void HostMemory::mirror(const Extent& extent, bool to_adopted) {
  std::unique_lock lock(buffers_->mutex);
  const auto found = buffers_->known.find(extent.buffer.id);
  if (found == buffers_->known.end() || !found->second.relocated()) return;
  std::byte* to = to_adopted ? found->second.adopted : found->second.data.get();
  const std::byte* from = to_adopted ? found->second.data.get() : found->second.adopted;
  lock.unlock();
  extent.region.for_each_range(
      [&](ByteRange range) { std::memcpy(to + range.begin, from + range.begin, range.size()); });
}

void HostMemory::discard(const Extent& extent) {
  std::unique_lock lock(buffers_->mutex);
  const auto found = buffers_->known.find(extent.buffer.id);
  if (found == buffers_->known.end()) return;
  const Buffers::Buffer buffer = found->second;
  lock.unlock();
  extent.region.for_each_range([&](ByteRange range) {
    zero_pages(buffer.data.get() + range.begin, range.size());
    if (buffer.relocated()) zero_pages(buffer.adopted + range.begin, range.size());
  });
}

void HostMemory::forget(BufferId buffer) {
  std::unique_lock lock(buffers_->mutex);
  const auto gone = buffers_->known.extract(buffer);
  lock.unlock();
}

}  // namespace clsel
