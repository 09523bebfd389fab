#include "schedule/pace.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "model/tuning.hpp"

namespace clsel {

bool Pace::ended(KernelId kernel, std::optional<DeviceId> device, double modelled_seconds, double seconds) {
  const std::size_t length = std::min(tuning::least_window_reports * (windows_ + 1), tuning::most_window_reports);
  const bool full = window_.reports >= length ||
                    (window_.reports >= tuning::least_window_reports && window_.seconds > tuning::window_seconds);
  const bool changed = seconds > 0 && full && close_window();
  window_.device = window_.kernels.empty() || window_.device == device ? device : std::nullopt;
  Launches& launches = window_.kernels[kernel];
  launches = {launches.modelled_seconds + modelled_seconds, launches.count + 1, launches.split + (device ? 0 : 1)};
  window_.seconds += seconds;
  window_.modelled_seconds += modelled_seconds;
  window_.reports += seconds > 0 ? 1 : 0;
  return changed;
}

bool Pace::close_window() {
  const Window window = std::exchange(window_, {});
  const double ratio = window.seconds / window.modelled_seconds;
  ++windows_;
  bool changed = false;
  for (const auto& [kernel, launches] : window.kernels) {
    Delays& own = delays_[kernel];
    const double modelled = launches.modelled_seconds / launches.count;
    const double delay = (ratio - 1) * modelled;
    if (2 * launches.split >= launches.count) {
      // A compiler, fresh pages or another process may hold up one window, so it takes two to find a split slow.
      const double agreed = std::max(0.0, std::min(delay, std::exchange(own.last_split_seconds, delay)));
      changed = changed || modelled + agreed > tuning::pace_change_ratio * (modelled + own.split_seconds);
      own.split_seconds = agreed;
    } else {
      if (window.device) own.whole_seconds = (own.whole_seconds + delay) / 2;
      own.split_seconds *= std::exp(-window.seconds / tuning::slow_split_memory_seconds);
    }
  }
  return changed;
}

void Pace::forgive_splits() {
  discard_window();
  for (auto& [kernel, own] : delays_) own.split_seconds = own.last_split_seconds = 0;
}

double Pace::split_delay_seconds(KernelId kernel) const {
  const auto found = delays_.find(kernel);
  if (found == delays_.end()) return 0;
  const Delays& own = found->second;
  // Whole launches that beat the model count against a split only as far as that has proved slow itself.
  return std::max(0.0, own.split_seconds - std::max(own.whole_seconds, -own.split_seconds));
}

void Pace::forget(KernelId kernel) {
  delays_.erase(kernel);
  window_.kernels.erase(kernel);
}

}  // namespace clsel
