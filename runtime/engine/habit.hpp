#pragma once

#include "model/launch.hpp"

namespace clsel {

/// Remembers that a kernel's launches have stayed on one device, so that the next ones need no trial. The longer
/// that has been so, the longer it is trusted before a trial checks it again.
class Habit {
 public:
  /// Whether this launch can go to `device` without a trial.
  bool covers(const Launch& launch) const;
  DeviceId device() const { return device_; }
  void follow();

  /// A trial kept the launch on `device`, where it took `seconds`.
  void confirm(const Launch& launch, DeviceId device, double seconds);
  void drop() { *this = {}; }

  double seconds() const { return seconds_; }
  /// What the last launch took, however long, if this one has the same size and scalars. Else 0.
  double seconds_if_same(const Launch& launch) const;

 private:
  DeviceId device_{};
  NdRange range_;
  std::string scalars_;
  double seconds_ = 0;
  std::uint32_t streak_ = 0;
  std::uint32_t launches_left_ = 0;
};

}  // namespace clsel
