#include "worker/device_buffers.hpp"

#include <array>

namespace clsel {

namespace {

constexpr std::uint64_t least_staged_bytes = 2 << 20;

// CL_MEM_USE_HOST_PTR lets a driver keep a copy of its own, so look whether this one does.
std::uint64_t find_in_place_alignment(const cl::Context& context, const cl::Queue& queue) {
  alignas(8192) std::array<unsigned char, 8192> memory{};
  for (const std::uint64_t alignment : {16, 128, 4096}) {
    unsigned char* host = memory.data() + alignment;
    const auto wrapped = context.buffer(100, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, host);
    const auto other = context.buffer(100);
    const auto copy = [&](cl_mem from, cl_mem to) {
      cl::check(cl::api(from).clEnqueueCopyBuffer(queue.get(), from, to, 0, 0, 100, 0, nullptr, nullptr),
                "clEnqueueCopyBuffer");
      queue.finish();
    };
    copy(wrapped.get(), other.get());
    host[99] = 42;
    copy(wrapped.get(), other.get());
    host[99] = 0;
    copy(other.get(), wrapped.get());
    if (host[99] == 42) return alignment;
  }
  return 0;
}

}  // namespace

DeviceBuffers::DeviceBuffers(const cl::Context& context, const DeviceFacts& facts, HostMemory& host, bool mirror)
    : context_(context), host_(host), up_queue_(context.queue()), down_queue_(context.queue()) {
  if (facts.type == DeviceType::cpu) {
    in_place_alignment_ = find_in_place_alignment(context, up_queue_);
    always_in_place_ = mirror && in_place_alignment_ != 0;
    return;
  }
  try {
    crew_.emplace(staging_threads(facts) - 1);
    up_stager_.emplace(context, *crew_);
    down_stager_.emplace(context, *crew_);
  } catch (const Error&) {
    // Without pinned memory, copies are slower but just as right.
    up_stager_.reset();
  }
}

cl_mem DeviceBuffers::get(BufferRef buffer, bool in_place) {
  in_place = in_place || always_in_place_;
  const std::lock_guard lock(mutex_);
  cl::Owned<cl_mem>& memory = buffers_[{buffer.id, in_place}];
  if (!memory) {
    memory = in_place ? context_.buffer(buffer.bytes, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, host_.find(buffer))
                      : context_.buffer(buffer.bytes);
  }
  return memory.get();
}

void DeviceBuffers::copy(const std::vector<Extent>& extents, bool to_device) {
  if (always_in_place_) return;
  std::vector<Copy> copies;
  copies.reserve(extents.size());
  for (const auto& [buffer, range] : extents) {
    copies.push_back({get(buffer, false), range.begin, range.size(), host_.find(buffer) + range.begin});
  }
  if (up_stager_ && total_bytes(extents) >= least_staged_bytes) {
    return to_device ? up_stager_->upload(copies) : down_stager_->download(copies);
  }
  for (const Copy& copy : copies) {
    to_device ? up_queue_.write(copy.buffer, copy.offset, copy.bytes, copy.host)
              : down_queue_.read(copy.buffer, copy.offset, copy.bytes, copy.host);
  }
}

void DeviceBuffers::forget(BufferId buffer) {
  const std::lock_guard lock(mutex_);
  buffers_.erase({buffer, false});
  buffers_.erase({buffer, true});
}

}  // namespace clsel
