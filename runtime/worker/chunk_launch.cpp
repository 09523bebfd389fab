#include "worker/chunk_launch.hpp"

#include <algorithm>

namespace clsel {
namespace {

static_assert(std::is_same_v<std::size_t, std::uint64_t>, "sizes go to OpenCL as they are");

std::vector<Box> boxes_of(const NdRange& range, Chunk chunk) {
  Box whole{range.offset, range.global, range.local};
  const std::uint32_t split = range.split;
  whole.offset[split] += chunk.first * range.local[split];
  whole.global[split] =
      std::min(chunk.count * range.local[split], range.global[split] - chunk.first * range.local[split]);
  std::vector<Box> boxes{whole};
  for (std::size_t d = 0; d < 3; ++d) {
    const std::uint64_t rest = whole.global[d] % range.local[d];
    for (std::size_t i = 0, count = boxes.size(); i < count && rest != 0; ++i) {
      Box tail = boxes[i];
      boxes[i].global[d] -= rest;
      tail.offset[d] += boxes[i].global[d];
      tail.global[d] = tail.local[d] = rest;
      boxes.push_back(tail);
    }
    std::erase_if(boxes, [d](const Box& box) { return box.global[d] == 0; });
  }
  return boxes;
}

void set_arguments(cl_kernel kernel, const std::string& name, const Run& run, const Views& views, bool shifted) {
  cl_uint position = 0;
  const auto set = [&](std::size_t size, const void* value) {
    const cl_int status = cl::api(kernel).clSetKernelArg(kernel, position, size, value);
    if (status == CL_INVALID_ARG_SIZE || status == CL_INVALID_ARG_VALUE || status == CL_INVALID_MEM_OBJECT) {
      reject("cannot launch {}: argument {} does not fit its parameter: {}", name, position, cl::status_name(status));
    }
    cl::check(status, "clSetKernelArg");
    ++position;
  };
  const auto view_of = [&](const BufferArgument& argument) -> const Allocation& {
    return *views[position_of(run.places, argument.buffer.id)];
  };
  const auto set_buffer = [&](const BufferArgument& argument) {
    cl_mem memory = view_of(argument).memory.get();
    set(sizeof(cl_mem), &memory);
  };
  for (const Argument& argument : run.launch.arguments) {
    std::visit(
        Overloaded{set_buffer, [&](const ScalarArgument& scalar) { set(scalar.bytes.size(), scalar.bytes.data()); },
                   [&](const LocalArgument& local) { set(local.bytes, nullptr); }},
        argument);
  }
  if (!shifted) return;
  for_each_buffer(run.launch,
                  [&](const BufferArgument& argument) { set(sizeof(cl_ulong), &view_of(argument).window.begin); });
}

}  // namespace

ChunkLaunch::ChunkLaunch(DeviceKernel& kernel, const Run& run, const Views& views)
    : boxes_(boxes_of(run.launch.range, run.chunk)), dimensions_(run.launch.range.dimensions) {
  const bool one_piece = run.chunk == run.launch.range.whole() && boxes_.size() == 1;
  // A driver that picks the local size must pick a divisor, and an awkward global size has only bad ones.
  driver_picks_local_ = run.launch.driver_picks_local && one_piece;
  // The first chunk could do without a shift, but one build should serve all.
  const bool shifted = kernel.shiftable() && std::ranges::any_of(run.places, [](const Place& place) {
                         return place.window != place.buffer.whole();
                       });
  code_ = one_piece && !shifted ? kernel.untouched() : kernel.for_chunks_of(run.launch.range, shifted);
  set_arguments(code_, kernel.source().name, run, views, shifted);
}

void ChunkLaunch::enqueue(const cl::Queue& queue, const Box& box, cl_event* event) const {
  queue.launch(code_, dimensions_, box.offset.data(), box.global.data(),
               driver_picks_local_ ? nullptr : box.local.data(), event);
}

}  // namespace clsel
