#pragma once

#include <deque>
#include <unordered_map>

#include "model/device_table.hpp"
#include "model/region_map.hpp"

namespace clsel {

/// When planned work is expected to end: on each device, and for the bytes that it writes. CPU devices that want the
/// same cores count as one.
class Timeline {
 public:
  explicit Timeline(const DeviceTable& devices);

  void add_run(DeviceId device, double seconds, double now);
  void end_run(DeviceId device, double seconds, double now);
  std::size_t runs(DeviceId device) const { return lane(device).runs; }
  /// What its unfinished runs were predicted to take.
  double backlog_seconds(DeviceId device) const { return lane(device).seconds; }
  double free_at(DeviceId device, double now) const { return std::max(now, lane(device).since + lane(device).seconds); }

  void add_launch(const Launch& launch, double end);
  /// When the launches that write its inputs will have ended.
  double ready_at(const Launch& launch, double now) const;
  void forget(BufferId buffer) { written_at_.erase(buffer); }
  /// All planned work is dropped.
  void clear();

 private:
  struct Lane {
    std::size_t runs = 0;
    double seconds = 0;
    double since = 0;
  };

  const Lane& lane(DeviceId device) const { return lanes_[lane_of_[index(device)]]; }

  std::vector<std::size_t> lane_of_;
  std::vector<Lane> lanes_;
  double all_seconds_ = 0;
  std::unordered_map<BufferId, RegionMap<double>> written_at_;
};

}  // namespace clsel
