#include "opencl/copier.hpp"

#include <algorithm>

namespace clsel {
namespace {

// The driver copies less than this as fast by itself.
constexpr std::size_t least_staged_bytes = 2 << 20;
// A slab's size, unless that would exceed the given part of the card's memory.
constexpr std::size_t most_slab_bytes = 16 << 20;
constexpr std::uint64_t slab_memory_parts = 128;
// Pinning a stager's slabs takes as long as staging saves on this many.
constexpr std::uint64_t slabs_before_staging = 12;
constexpr std::uint64_t most_piece_bytes = 1 << 30;

}  // namespace

Copier::Copier(const cl::Context& context, const DeviceFacts& facts)
    : context_(context),
      piece_bytes_(std::min(most_piece_bytes, facts.max_allocation_bytes)),
      up_queue_(context.queue(CL_QUEUE_PROFILING_ENABLE)),
      down_queue_(context.queue(CL_QUEUE_PROFILING_ENABLE)),
      // NVIDIA's driver sets device memory aside for pinned memory too.
      slab_bytes_(facts.type == DeviceType::cpu
                      ? 0
                      : std::min<std::size_t>(most_slab_bytes, facts.memory_bytes / slab_memory_parts)),
      staging_threads_(staging_threads(facts)) {}

Stager* Copier::stager(bool to_device, std::uint64_t bytes) {
  Direction& own = directions_[to_device ? 1 : 0];
  const std::lock_guard lock(mutex_);
  own.bytes += bytes;
  if (slab_bytes_ > 0 && own.bytes >= slabs_before_staging * slab_bytes_ && !std::exchange(own.tried, true)) {
    try {
      if (!crew_) crew_.emplace(staging_threads_ - 1);
      own.stager.emplace(context_, *crew_, slab_bytes_);
    } catch (const Error&) {
      // Without pinned memory, copies are slower but just as right.
    }
  }
  return own.stager ? &*own.stager : nullptr;
}

void Copier::expect_large_copies() {
  for (const bool to_device : {true, false}) stager(to_device, slabs_before_staging * slab_bytes_);
}

std::size_t Copier::pinned_bytes_at(std::byte* address) const {
  const auto after = pins_.upper_bound(address);
  if (after == pins_.begin()) return 0;
  const auto& [start, piece] = *std::prev(after);
  return address < start + piece.bytes ? static_cast<std::size_t>(start + piece.bytes - address) : 0;
}

cl::Events Copier::copy(const std::vector<Copy>& copies, bool to_device, bool may_leave) {
  std::vector<Copy> direct;
  std::vector<Copy> staged;
  std::size_t staged_bytes = 0;
  for (Copy rest : copies) {
    if (rest.rows > 1) {
      direct.push_back(rest);
      may_leave = false;
      continue;
    }
    // A driver takes a copy for pinned only if it lies within one piece.
    while (const std::size_t bytes = std::min(rest.bytes, pinned_bytes_at(rest.host))) {
      direct.push_back({rest.buffer, rest.offset, bytes, rest.host});
      rest = {rest.buffer, rest.offset + bytes, rest.bytes - bytes, rest.host + bytes};
    }
    if (rest.bytes > 0) staged.push_back(rest);
    staged_bytes += rest.bytes;
  }
  if (Stager* own = staged_bytes >= least_staged_bytes ? stager(to_device, staged_bytes) : nullptr) {
    to_device ? own->upload(staged) : own->download(staged);
  } else {
    direct.insert(direct.end(), staged.begin(), staged.end());
  }
  // NVIDIA's driver lets only one blocking copy run at a time.
  const cl::Queue& queue = to_device ? up_queue_ : down_queue_;
  cl::Events events;
  try {
    for (const Copy& copy : direct) events.push_back(start_copy(queue, copy, to_device));
    if (!may_leave || staged_bytes > 0) cl::wait_for(std::exchange(events, {}), "a transfer");
  } catch (const Error&) {
    cl::api(queue.get()).clFinish(queue.get());
    throw;
  }
  return events;
}

void Copier::pin(std::span<std::byte> memory) {
  try {
    for (std::size_t done = 0; done < memory.size(); done += piece_bytes_) {
      pins_.try_emplace(&memory[done], context_, up_queue_,
                        memory.subspan(done, std::min(piece_bytes_, memory.size() - done)));
    }
  } catch (const Error&) {
    unpin(memory);
  }
}

void Copier::unpin(std::span<std::byte> memory) {
  pins_.erase(pins_.lower_bound(memory.data()), pins_.lower_bound(memory.data() + memory.size()));
}

}  // namespace clsel
