#include "executor/device_buffers.hpp"

#include <array>

namespace clsel {

cl_mem Allocation::part(ByteRange range) {
  cl::Owned<cl_mem>& known = parts[{range.begin, range.end}];
  if (!known) known = cl::sub_buffer(memory.get(), range.begin, range.size());
  return known.get();
}

const cl::Image& Allocation::image(const BufferArgument& argument) {
  const std::pair key(argument.bounds.begin, *argument.image);
  if (const auto known = images.find(key); known != images.end()) return known->second;
  const auto context = cl::number_from<std::array<cl_context, 1>>([&](std::size_t size, void* value, std::size_t* out) {
    return cl::api(memory.get()).clGetMemObjectInfo(memory.get(), CL_MEM_CONTEXT, size, value, out);
  });
  return images.try_emplace(key, context[0], key.second).first->second;
}

std::unique_ptr<Allocation> DeviceBuffers::allocate(ByteRange window, std::byte* host) const {
  // A chunk may lie beyond the end of a buffer, and OpenCL has no empty ones.
  if (window.empty()) return std::make_unique<Allocation>(Allocation{context_.buffer(1), 1, window, host});
  const cl_mem_flags flags = CL_MEM_READ_WRITE | (host != nullptr ? CL_MEM_USE_HOST_PTR : 0);
  return std::make_unique<Allocation>(
      Allocation{context_.buffer(window.size(), flags, host), window.size(), window, host});
}

std::shared_ptr<Allocation> DeviceBuffers::open(const Place& place) {
  if (place.residence == Residence::passing || place.residence == Residence::partial) return borrow(place);
  std::byte* host = place.residence == Residence::in_place ? host_.find(place.buffer) + place.window.begin : nullptr;
  const std::lock_guard lock(mutex_);
  Allocations& known = buffers_[place.buffer.id];
  std::shared_ptr<Allocation>& kept = host != nullptr ? known.in_place : known.resident;
  if (!kept || kept->window != place.window || kept->host != host) {
    std::unique_ptr<Allocation> fresh = allocate(place.window, host);
    if (place.zeroed) queue_.zero(fresh->memory.get(), fresh->capacity);
    kept = std::move(fresh);
  }
  return kept;
}

Views DeviceBuffers::open(const std::vector<Place>& places) {
  Views views;
  for (const Place& place : places) views.push_back(open(place));
  return views;
}

// Allocating and freeing would stall a GPU for every chunk.
std::shared_ptr<Allocation> DeviceBuffers::borrow(const Place& place) {
  const std::lock_guard lock(mutex_);
  auto& spare = buffers_[place.buffer.id].spare;
  std::erase_if(spare, [&](const auto& allocation) { return allocation->capacity < place.window.size(); });
  if (spare.empty()) spare.push_back(allocate(place.window, nullptr));
  Allocation* borrowed = spare.back().release();
  spare.pop_back();
  borrowed->window = place.window;
  return {borrowed, [this, buffer = place.buffer.id](Allocation* returned) {
            const std::lock_guard returning(mutex_);
            buffers_[buffer].spare.emplace_back(returned);
          }};
}

std::shared_ptr<Allocation> DeviceBuffers::resident(BufferId buffer) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Allocation>& kept = buffers_[buffer].resident;
  if (!kept) fail(Fault::failed, "a buffer is missing on the device");
  return kept;
}

void DeviceBuffers::forget(BufferId buffer) {
  const std::lock_guard lock(mutex_);
  buffers_.erase(buffer);
}

std::uint64_t find_in_place_alignment(const cl::Context& context) {
  const cl::Queue queue = context.queue();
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

}  // namespace clsel
