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
  /// `device`, or split. Returns whether a kernel's delay has grown enough to decide anew.
  bool ended(KernelId kernel, std::optional<DeviceId> device, double modelled_seconds, double seconds);
  /// The launches since the last window say nothing of later ones.
  void discard_window() { window_ = {}; }
  /// What has made splits slow is gone.
  void forgive_splits();
  /// How much more than a whole launch a split one takes beyond its modelled time.
  double split_delay_seconds(KernelId kernel) const;
  void forget(KernelId kernel);

 private:
  // Each is what a launch takes beyond its modelled time.
  struct Delays {
    double split_seconds = 0;
    double last_split_seconds = 0;  // In the last window alone.
    double whole_seconds = 0;
  };
  struct Launches {
    double modelled_seconds = 0;
    double count = 0;
    double split = 0;  // How many of them.
  };
  struct Window {
    std::unordered_map<KernelId, Launches> kernels;
    std::optional<DeviceId> device;  // If it has run all the launches whole.
    double seconds = 0;
    double modelled_seconds = 0;
    std::size_t reports = 0;
  };

  bool close_window();

  std::unordered_map<KernelId, Delays> delays_;
  Window window_;
  std::size_t windows_ = 0;
};

}  // namespace clsel
