#include "executor/chunk_launch.hpp"

#include <algorithm>

namespace clsel {
namespace {

static_assert(std::is_same_v<std::size_t, std::uint64_t>, "sizes go to OpenCL as they are");

NdBoxes boxes_of(const NdRange& range, Chunk chunk) {
  NdBoxes boxes;
  for (const GroupBox& groups : group_boxes(range, chunk)) {
    NdBox& box = boxes.emplace_back(NdBox{range.offset, {}, range.local, groups.first});
    for (std::size_t d = 0; d < 3; ++d) {
      box.offset[d] += groups.first[d] * range.local[d];
      box.global[d] = std::min(groups.count[d] * range.local[d], range.global[d] - groups.first[d] * range.local[d]);
    }
  }
  for (std::size_t d = 0; d < 3; ++d) {
    for (std::size_t i = 0, count = boxes.size(); i < count; ++i) {
      const std::uint64_t rest = boxes[i].global[d] % range.local[d];
      if (rest == 0) continue;
      NdBox tail = boxes[i];
      boxes[i].global[d] -= rest;
      tail.offset[d] += boxes[i].global[d];
      tail.global[d] = tail.local[d] = rest;
      boxes[i].global[d] == 0 ? void(boxes[i] = tail) : boxes.push_back(tail);
    }
  }
  return boxes;
}

}  // namespace

ChunkLaunch::ChunkLaunch(DeviceKernel& kernel, const BoundRun& run, const Views& views, cl_mem marks)
    : boxes_(boxes_of(run.launch.range, run.chunk)),
      dimensions_(run.launch.range.dimensions),
      one_piece_(run.chunk == run.launch.range.whole() && boxes_.size() == 1),
      // A driver that picks the local size must pick a divisor, and an awkward global size has only bad ones.
      driver_picks_local_(run.launch.driver_picks_local && one_piece_),
      built_(kernel),
      kernel_(code_for(kernel, run, one_piece_), kernel.source(), run, views, marks),
      images_(run, views) {}

void ChunkLaunch::enqueue(const cl::Queue& queue, const NdBox& box, cl_event* event,
                          std::span<const cl_event> after) const {
  kernel_.set_first_groups(box.first_groups);
  try {
    queue.launch(code(), dimensions_, box.offset.data(), box.global.data(),
                 driver_picks_local_ ? nullptr : box.local.data(), event, after);
  } catch (const Error& error) {
    // NVIDIA says CL_OUT_OF_RESOURCES of a work-group that needs too many registers.
    const std::uint64_t limit = built_.signature().max_group_size;
    if (driver_picks_local_ || box.local[0] * box.local[1] * box.local[2] <= limit) throw;
    reject("{}; its work-group limit for this kernel is {}", error.what(), limit);
  }
}

}  // namespace clsel
