#include "recovery/watchdog.hpp"

#include <utility>

namespace clsel {

void Watchdog::tick(double now, double period_seconds) {
  clock_ += std::min(now - std::exchange(last_tick_, now).value_or(now), 2 * period_seconds);
}

bool Watchdog::ping(ExecutorId executor) {
  std::optional<double>& pinged = pinged_at_[index(executor)];
  if (pinged) return false;
  pinged = clock_;
  return true;
}

void Watchdog::heard(ExecutorId executor, const Report& report) {
  if (!report.batches.empty() || !report.activities.empty() || report.host_busy) last_sign_of_work_ = clock_;
  for (const DeviceId device : devices_[executor].devices) {
    std::optional<Watch>& watch = watches_[index(device)];
    if (watch && std::ranges::count(report.batches, watch->activity.batch) > 0) watch.reset();
    if (!report.answers_ping) continue;
    const auto seen = std::ranges::find(report.activities, device, &Activity::device);
    if (seen == report.activities.end()) {
      watch.reset();
    } else if (!watch || watch->activity.serial != seen->serial) {
      watch = {*seen, clock_};
    }
  }
  if (report.answers_ping) pinged_at_[index(executor)].reset();
}

std::optional<Watchdog::Silence> Watchdog::silence(DeviceId device, bool isolated) const {
  const std::optional<Watch>& watch = watches_[index(device)];
  const std::optional<double>& pinged = pinged_at_[index(devices_[device].executor)];
  // An old answer says nothing of a device that may have got on since.
  if (pinged && isolated) return Silence{clock_ - (watch ? watch->since : *pinged), watch ? watch->activity.batch : 0};
  if (!watch) return std::nullopt;
  return Silence{std::max(0.0, pinged.value_or(clock_) - watch->since), watch->activity.batch};
}

}  // namespace clsel
