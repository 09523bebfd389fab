#pragma once

#include <cstdint>
#include <unordered_map>

#include "model/ids.hpp"

namespace clsel {

/// Finds out by experiment whether spreading a program's launches pays at all. The model cannot tell for short ones:
/// each part's time holds the driver's latency, so their sum overstates the whole.
///
/// When spread launches take much longer than their kernels, the next few are *held* on one device. If that is faster,
/// all launches of about that length stay held until the time lost is a small part of the run.
class SplitAudit {
 public:
  /// What was known of a launch when it was placed.
  struct Terms {
    double whole_seconds = 0;   ///< On the fastest device. 0 for a launch that says nothing of others, like a trial.
    double kernel_seconds = 0;  ///< Where it ran.
    double gather_seconds = 0;  ///< To bring what it writes to one device. Above 0 only if it was spread.
    bool held = false;
  };

  bool holds(double whole_seconds) const;
  /// Whether holding is only the experiment.
  bool testing() const { return phase_ == Phase::testing; }
  /// The longest launch of those that were clearly better off held, unless spreading has paid since. Else 0.
  double proven_seconds() const { return proven_seconds_; }
  /// An earlier run has found that.
  void recall(double proven_seconds);

  /// A launch has ended, `seconds` after the previous task, which is 0 if one report told of both. Returns whether
  /// `holds` has changed.
  bool ended(KernelId kernel, double items, const Terms& terms, double seconds);

 private:
  enum class Phase : std::uint8_t { free, testing, holding };
  struct Window {
    double launches = 0;
    double seconds = 0;
    double weight = 0;
    double whole_seconds = 0;
    double kernel_seconds = 0;
    double gather_seconds = 0;
    double longest_seconds = 0;

    double pace() const { return seconds / weight; }
  };

  bool judge_free(const Window& window);
  void judge_held(const Window& window);
  void enter(Phase phase);

  Phase phase_ = Phase::free;
  Window window_;
  Window suspect_;  // The better of the last two windows of spread launches, if both were slow.
  // The model changes as launches are timed, so the windows that are compared share one weight for a work-item.
  std::unordered_map<KernelId, double> item_weights_;
  std::uint64_t settling_ = 0;  // Held launches that may still have to gather their data.
  double longest_seconds_ = 0;
  double proven_seconds_ = 0;
  double clock_ = 0;  // Counts only the time of launches.
  double spread_seconds_ = 0;
  double test_seconds_ = 0;
  double until_ = 0;  // The end of holding, or the earliest next experiment.
};

}  // namespace clsel
