#pragma once

#include <optional>

#include "model/device_table.hpp"
#include "protocol/messages.hpp"

namespace clsel {

/// Knows how long each device has been at one instruction, from the executors' answers to pings. Its clock stands still
/// while the head does, so a suspended job costs nobody any patience.
class Watchdog {
 public:
  explicit Watchdog(const DeviceTable& devices)
      : devices_(devices), watches_(devices.size()), pinged_at_(devices.executors()) {}

  /// Ticks are meant to be `period_seconds` apart.
  void tick(double now, double period_seconds);
  const double& clock() const { return clock_; }

  /// Returns whether the executor should get a ping, which it does unless the last one is unanswered.
  bool ping(ExecutorId executor);
  void heard(ExecutorId executor, const Report& report);

  struct Silence {
    double seconds = 0;
    BatchId batch = 0;  ///< Zero if that is unknown.
  };
  /// Nothing for a device that is not at an instruction. With `isolated`, an unanswered ping counts against it.
  std::optional<Silence> silence(DeviceId device, bool isolated) const;
  /// How long no executor has finished or done anything.
  double standstill_seconds() const { return clock_ - last_sign_of_work_; }
  void work_started() { last_sign_of_work_ = clock_; }

 private:
  struct Watch {
    Activity activity;
    double since = 0;
  };

  const DeviceTable& devices_;
  std::vector<std::optional<Watch>> watches_;
  std::vector<std::optional<double>> pinged_at_;
  std::optional<double> last_tick_;
  double clock_ = 0;
  double last_sign_of_work_ = 0;
};

}  // namespace clsel
