#pragma once

#include <unordered_map>

#include "model/error.hpp"
#include "model/region_map.hpp"
#include "model/task.hpp"

namespace clsel {

using ErrorPtr = std::shared_ptr<const Error>;

/// Calls `visit(const HostAccess&)` for what a task reads and writes of each buffer.
template <class Visit>
void for_each_access(const Task& task, Visit&& visit) {
  const auto of_launch = [&](const LaunchPtr& launch) {
    for_each_buffer(*launch, [&](const BufferArgument& argument) {
      const Footprint bytes = footprint(argument, launch->range, launch->range.whole());
      visit(HostAccess{
          {argument.buffer, argument.writes() ? bytes.writes : bytes.needs}, !bytes.needs.empty(), argument.writes()});
    });
  };
  std::visit(Overloaded{of_launch, [&](const HostTaskPtr& host) { std::ranges::for_each(host->accesses, visit); },
                        [&](const SnapshotPtr& snapshot) {
                          visit(HostAccess{snapshot->extent, false, true});
                        },
                        [](const Release&) {}},
             task);
}

/// The bytes that failed tasks should have written. Whatever reads them later fails too, until they are overwritten.
class FailedRegions {
 public:
  /// The failure that keeps a task from running, or null.
  ErrorPtr blocking(Ticket ticket, const Task& task) const;
  void fail(Ticket ticket, const Task& task, const ErrorPtr& error);
  /// For bytes that are gone whoever wrote them.
  void lose(const Extent& extent, const ErrorPtr& error) { buffers_[extent.buffer.id].set(extent.region, {error, 0}); }
  /// The task runs, and makes its outputs good.
  void overwrite(Ticket ticket, const Task& task);
  void forget(BufferId buffer) { buffers_.erase(buffer); }

 private:
  struct Mark {
    ErrorPtr error;
    Ticket ticket = 0;  // Earlier tasks may run again after it.
    bool operator==(const Mark&) const = default;
  };

  std::unordered_map<BufferId, RegionMap<Mark>> buffers_;
};

}  // namespace clsel
