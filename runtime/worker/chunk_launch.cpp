#include "worker/chunk_launch.hpp"

#include <algorithm>

#include "worker/arguments.hpp"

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

}  // namespace

ChunkLaunch::ChunkLaunch(DeviceKernel& kernel, const Run& run, const Views& views)
    : boxes_(boxes_of(run.launch.range, run.chunk)), dimensions_(run.launch.range.dimensions) {
  const bool one_piece = run.chunk == run.launch.range.whole() && boxes_.size() == 1;
  // A driver that picks the local size must pick a divisor, and an awkward global size has only bad ones.
  driver_picks_local_ = run.launch.driver_picks_local && one_piece;
  const bool shifted = needs_shifts(kernel, run);
  code_ = one_piece && !shifted ? kernel.untouched() : kernel.for_chunks_of(run.launch.range, shifted);
  set_arguments(code_, kernel.source().name, run, views,
                shifted ? std::optional<cl_uint>(run.launch.arguments.size()) : std::nullopt);
}

void ChunkLaunch::enqueue(const cl::Queue& queue, const Box& box, cl_event* event, cl_event after) const {
  queue.launch(code_, dimensions_, box.offset.data(), box.global.data(),
               driver_picks_local_ ? nullptr : box.local.data(), event, after);
}

}  // namespace clsel
