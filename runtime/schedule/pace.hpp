#pragma once

#include <optional>
#include <unordered_map>

#include "model/ids.hpp"

namespace clsel {

/// Sets the real pace of launches against the cost model. The model knows each device's time for a chunk, but not how
/// long the devices of a split wait for each other, nor what a queue of whole launches saves.
///
/// Ends are reported in batches, and late. So only the sum over a window of several reports tells anything.
class Pace {
 public:
  /// A launch has ended, `seconds` after the previous task, which is 0 if one report told of both. It ran whole on
  /// `device`, or split. Returns whether a kernel's ratio has changed enough to decide anew.
  bool ended(KernelId kernel, std::optional<DeviceId> device, double modelled_seconds, double seconds);
  /// The factor on the modelled time of a split, for a comparison with the modelled time of a whole launch.
  double split_ratio(KernelId kernel) const;
  void forget(KernelId kernel);

 private:
  // Each is the real time over the modelled one.
  struct Ratios {
    double split = 1;
    double last_split = 1;  // In the last window alone.
    double whole = 1;
  };
  struct Window {
    std::unordered_map<KernelId, bool> kernels;  // With whether they were split.
    std::optional<DeviceId> device;              // If it has run all the launches whole.
    double seconds = 0;
    double modelled_seconds = 0;
    std::size_t reports = 0;
  };

  bool close_window();

  std::unordered_map<KernelId, Ratios> ratios_;
  Window window_;
  std::size_t windows_ = 0;
};

}  // namespace clsel
