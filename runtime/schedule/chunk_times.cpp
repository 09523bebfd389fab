#include "schedule/chunk_times.hpp"

#include <cmath>

namespace clsel {

void ChunkTimes::add(std::size_t slot, Chunk chunk, const ChunkTiming& timing) {
  Slot& own = slots_[slot];
  // The edges of a launch that is planned at once are as telling as its middle.
  Effort& effort = own.first.work == 0 || placement_.at_once() ? own.first : own.later;
  const auto layers = static_cast<double>(launch_.range.layers());
  const double work = launch_.range.work_items() * static_cast<double>(chunk.count) / layers;
  effort.work += work;
  own.moment += work * static_cast<double>(chunk.first + chunk.end()) / 2 / layers;
  // Learned rates serve for chunks of any size, so they leave out the cost of launching.
  const double seconds = timing.kernel.seconds();
  const double launching = timing.on_device_clock ? 0 : costs_.launch_seconds(placement_.device(slot));
  effort.seconds += std::max({seconds - launching, seconds / 4, 1e-9});
  own.busy_seconds += timing.busy_seconds;
  own.compile_seconds += timing.compile_seconds;
  own.slowest_layer_seconds =
      std::max(own.slowest_layer_seconds, timing.busy_seconds / static_cast<double>(chunk.count));
}

std::vector<Contribution> ChunkTimes::contributions() const {
  std::vector<Contribution> found;
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    const Slot& slot = slots_[i];
    if (slot.work() == 0) continue;
    found.push_back({placement_.device(i), slot.work() / launch_.range.work_items(), slot.moment / slot.work(),
                     slot.first.seconds + slot.later.seconds});
  }
  return found;
}

std::vector<std::pair<DeviceId, Effort>> ChunkTimes::efforts(const std::vector<double>& speeds) const {
  double work = 0;
  double expected = 0;
  for (std::size_t i = 0; i < speeds.size(); ++i) {
    work += speeds[i] > 0 ? slots_[i].later.work : 0;
    expected += speeds[i] * slots_[i].later.seconds;
  }
  const auto used =
      static_cast<double>(std::ranges::count_if(slots_, [](const Slot& slot) { return slot.work() > 0; }));
  std::vector<std::pair<DeviceId, Effort>> found;
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    const Slot& slot = slots_[i];
    if (slot.work() == 0) continue;
    Effort effort = slot.later.work > slot.first.work / 2 ? slot.later : slot.first;
    if (!speeds.empty() && speeds[i] > 0)
      effort = {work * speeds[i] * slot.later.seconds / expected, slot.later.seconds};
    // A glimpse of a device says little: its first chunk may have met a compiler, and tiny ones only latency.
    const double timed_seconds = placement_.at_once() ? slot.first.seconds : slot.later.seconds;
    const bool telling = timed_seconds > costs_.launch_seconds(placement_.device(i)) ||
                         effort.work * 20 * used > launch_.range.work_items() ||
                         placement_.scheduler != Scheduler::adaptive;
    found.emplace_back(placement_.device(i), telling ? effort : Effort{});
  }
  return found;
}

std::pair<double, double> ChunkTimes::compile_seconds() const {
  double least = HUGE_VAL;
  double most = 0;
  for (const Slot& slot : slots_) {
    if (slot.work() > 0) least = std::min(least, slot.compile_seconds);
    most = std::max(most, slot.compile_seconds);
  }
  return {std::min(least, most), most};
}

}  // namespace clsel
