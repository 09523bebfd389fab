#include "schedule/timeline.hpp"

namespace clsel {

Timeline::Timeline(const DeviceTable& devices) : lanes_(devices.size()) {
  std::map<std::size_t, std::size_t> by_pool;
  for (const DeviceId device : devices.ids()) {
    const CoreUse& cores = devices[device].cores;
    const bool excludes_others = compete(cores, cores);
    lane_of_.push_back(excludes_others ? by_pool.try_emplace(cores.pool, index(device)).first->second : index(device));
  }
}

void Timeline::add_run(DeviceId device, double seconds, double now) {
  Lane& own = lanes_[lane_of_[index(device)]];
  if (own.runs++ == 0) own.since = now;
  own.seconds += seconds;
  all_seconds_ += seconds;
}

void Timeline::end_run(DeviceId device, double seconds, double now) {
  Lane& own = lanes_[lane_of_[index(device)]];
  own.seconds = --own.runs == 0 ? 0 : own.seconds - seconds;
  own.since = now;
  all_seconds_ -= seconds;
}

void Timeline::add_launch(const Launch& launch, double end) {
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (!argument.writes()) return;
    written_at_[argument.buffer.id].set(footprint(argument, launch.range, launch.range.whole()).writes.hull(), end);
  });
}

double Timeline::ready_at(const Launch& launch, double now) const {
  double ready = now;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    const auto written = written_at_.find(argument.buffer.id);
    if (written == written_at_.end()) return;
    written->second.for_each(footprint(argument, launch.range, launch.range.whole()).needs.hull(),
                             [&](ByteRange, double end) { ready = std::max(ready, end); });
  });
  // Those launches may have been quicker than predicted.
  return std::min(ready, now + std::max(all_seconds_, 0.0));
}

void Timeline::clear() {
  std::ranges::fill(lanes_, Lane{});
  all_seconds_ = 0;
}

}  // namespace clsel
