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
  window_.kernels[kernel] |= !device;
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
  for (const auto& [kernel, split] : window.kernels) {
    Ratios& own = ratios_[kernel];
    if (split) {
      // A compiler, fresh pages or another process may hold up one window, so it takes two to find a split slow.
      const double agreed = std::max(1.0, std::min(ratio, std::exchange(own.last_split, ratio)));
      changed = changed || agreed > tuning::pace_change_ratio * own.split;
      own.split = agreed;
    } else {
      if (window.device) own.whole = std::sqrt(own.whole * std::min(ratio, 1.0));
      own.split = std::pow(own.split, std::exp(-window.seconds / tuning::slow_split_memory_seconds));
    }
  }
  return changed;
}

double Pace::split_ratio(KernelId kernel) const {
  const auto found = ratios_.find(kernel);
  return found != ratios_.end() && found->second.split > 1 ? found->second.split / found->second.whole : 1;
}

void Pace::forget(KernelId kernel) {
  ratios_.erase(kernel);
  window_.kernels.erase(kernel);
}

}  // namespace clsel
