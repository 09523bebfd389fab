#include "schedule/recurring_traffic.hpp"

namespace clsel {

void RecurringTraffic::note(const HostAccess& access) {
  // What comes before a buffer's first launch happens once.
  const auto used = buffers_.find(access.extent.buffer.id);
  if (used == buffers_.end()) return;
  const auto bytes = static_cast<double>(access.extent.region.size());
  used->second.to_host += access.reads ? bytes : 0;
  used->second.from_host += access.writes ? bytes : 0;
}

void RecurringTraffic::note(const Launch& launch, bool splittable) {
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    Bytes& used = buffers_[argument.buffer.id];
    used.from_host = 0;
    if (argument.writes()) used.to_host = 0;
    if (splittable) used.from_whole = 0;
    if (splittable && argument.writes()) used.to_whole = 0;
    if (splittable && (argument.sliced() || argument.writes())) return;
    const Footprint bytes = footprint(argument, launch.range, launch.range.whole());
    used.to_whole = std::max(used.to_whole, static_cast<double>(bytes.needs.size()));
    used.from_whole = std::max(used.from_whole, static_cast<double>(bytes.writes.size()));
  });
}

RecurringTraffic::Bytes RecurringTraffic::of(const Launch& launch) const {
  Bytes sum;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    const auto used = buffers_.find(argument.buffer.id);
    if (used == buffers_.end()) return;
    const Footprint bytes = footprint(argument, launch.range, launch.range.whole());
    const auto needs = static_cast<double>(bytes.needs.size());
    const auto writes = static_cast<double>(bytes.writes.size());
    sum.to_host += std::min(used->second.to_host, writes);
    sum.from_host += std::min(used->second.from_host, needs);
    sum.to_whole += std::min(used->second.to_whole, writes);
    sum.from_whole += std::min(used->second.from_whole, needs);
  });
  return sum;
}

}  // namespace clsel
