#include "recovery/failed_regions.hpp"

namespace clsel {

ErrorPtr FailedRegions::blocking(Ticket ticket, const Task& task) const {
  ErrorPtr found;
  if (buffers_.empty()) return found;
  for_each_access(task, [&](const HostAccess& access) {
    const auto marks = buffers_.find(access.extent.buffer.id);
    if (!access.reads || marks == buffers_.end()) return;
    marks->second.for_each(access.extent.region, [&](ByteRange, const Mark& mark) {
      if (!found && mark.ticket < ticket) found = mark.error;
    });
  });
  return found;
}

void FailedRegions::fail(Ticket ticket, const Task& task, const ErrorPtr& error) {
  for_each_access(task, [&](const HostAccess& access) {
    if (access.writes) buffers_[access.extent.buffer.id].set(access.extent.region, {error, ticket});
  });
}

void FailedRegions::overwrite(Ticket ticket, const Task& task) {
  if (buffers_.empty()) return;
  for_each_access(task, [&](const HostAccess& access) {
    const auto marks = buffers_.find(access.extent.buffer.id);
    if (!access.writes || marks == buffers_.end()) return;
    marks->second.update(access.extent.region, [&](ByteRange, Mark& mark) {
      if (mark.ticket < ticket) mark = {};
    });
    if (marks->second == RegionMap<Mark>{}) buffers_.erase(marks);
  });
}

}  // namespace clsel
