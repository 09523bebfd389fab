#include "engine/habit.hpp"

#include <algorithm>

namespace clsel {
namespace {

// Beside a launch this long a trial costs nothing, and one piece would be too long for a display's watchdog.
constexpr double longest_seconds = 0.25;

std::string scalars_of(const Launch& launch) {
  std::string bytes;
  for (const Argument& argument : launch.arguments) {
    if (const auto* scalar = std::get_if<ScalarArgument>(&argument)) bytes += scalar->bytes;
  }
  return bytes;
}

}  // namespace

bool Habit::covers(const Launch& launch) const {
  if (launches_left_ == 0 || launch.range != range_) return false;
  // A scalar may set the amount of work, until two trials have shown that it does not.
  return streak_ >= 2 || scalars_of(launch) == scalars_;
}

double Habit::seconds_if_same(const Launch& launch) const {
  return launch.range == range_ && (streak_ >= 2 || scalars_of(launch) == scalars_) ? seconds_ : 0;
}

void Habit::follow() {
  if (launches_left_ > 0) --launches_left_;
}

void Habit::confirm(const Launch& launch, DeviceId device, double seconds) {
  const bool as_before = streak_ > 0 && device == device_ && launch.range == range_ && seconds < 4 * seconds_;
  streak_ = as_before ? streak_ + 1 : 1;
  launches_left_ = 1U << (2 * std::min(streak_ - 1, 5U));
  if (seconds > longest_seconds) streak_ = launches_left_ = 0;
  device_ = device;
  range_ = launch.range;
  scalars_ = scalars_of(launch);
  seconds_ = seconds;
}

}  // namespace clsel
