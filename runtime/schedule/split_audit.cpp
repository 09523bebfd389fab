#include "schedule/split_audit.hpp"

#include <algorithm>
#include <utility>

#include "model/tuning.hpp"

namespace clsel {
namespace {

// A window has enough launches to hold each kernel of a usual loop several times, and is too long for one stall of a
// thread to decide it.
constexpr double window_launches = 12;
constexpr double least_window_seconds = 0.01;
constexpr std::uint64_t gathering_launches = 6;
// Launches that take this many times as long as their kernels might be better off on one device.
constexpr double doubtful_ratio = 1.5;
// The part of the time spent on spread launches that a first experiment may cost.
constexpr double experiment_share = 0.05;
// A finding is stored only if spreading took this many times as long, and holds for launches up to the second figure
// times the longest that it rests on.
constexpr double proven_ratio = 1.15;
constexpr double reach_ratio = 2;

}  // namespace

bool SplitAudit::holds(double whole_seconds) const {
  return phase_ != Phase::free && whole_seconds > 0 && whole_seconds <= reach_ratio * longest_seconds_;
}

void SplitAudit::recall(double proven_seconds) {
  if (clock_ >= tuning::slow_split_memory_seconds) return;
  longest_seconds_ = proven_seconds_ = std::max(proven_seconds_, proven_seconds);
  until_ = tuning::slow_split_memory_seconds;
  enter(Phase::holding);
}

void SplitAudit::enter(Phase phase) {
  phase_ = phase;
  window_ = {};
  if (phase == Phase::testing) return;
  suspect_ = {};
  item_weights_.clear();
}

bool SplitAudit::ended(KernelId kernel, double items, const Terms& terms, double seconds) {
  const Phase before = phase_;
  clock_ += seconds;
  // The first launch of a report has the time of all, so a window ends before it.
  if (seconds > 0 && window_.launches >= window_launches && window_.seconds >= least_window_seconds) {
    const Window full = std::exchange(window_, {});
    if (phase_ == Phase::testing) {
      judge_held(full);
    } else if (judge_free(full)) {
      settling_ = gathering_launches;
      test_seconds_ = 0;
      enter(Phase::testing);
    }
  }
  // Held launches between spread ones would only pull the data back and forth.
  if (phase_ == Phase::holding && terms.gather_seconds > 0 && terms.whole_seconds > 0 && !holds(terms.whole_seconds))
    until_ = clock_;
  if (phase_ == Phase::holding && clock_ >= until_) enter(Phase::free);
  if (phase_ == Phase::holding || terms.held != testing()) return phase_ != before;

  if (terms.held) test_seconds_ += seconds;
  if (terms.gather_seconds > 0) spread_seconds_ += seconds;
  if (settling_ > 0 && terms.held) {
    --settling_;
  } else if (terms.whole_seconds == 0) {
    window_ = {};
  } else if (seconds > 0 || window_.launches > 0) {
    window_ = {window_.launches + 1,
               window_.seconds + seconds,
               window_.weight + items * item_weights_.try_emplace(kernel, terms.whole_seconds / items).first->second,
               window_.whole_seconds + terms.whole_seconds,
               window_.kernel_seconds + terms.kernel_seconds,
               std::max(window_.gather_seconds, terms.gather_seconds),
               std::max(window_.longest_seconds, terms.whole_seconds)};
  }
  return phase_ != before;
}

// Returns whether an experiment is due.
bool SplitAudit::judge_free(const Window& window) {
  if (window.gather_seconds == 0 || window.seconds < doubtful_ratio * window.kernel_seconds) {
    if (window.gather_seconds > 0) proven_seconds_ = 0;
    enter(Phase::free);
    return false;
  }
  // A compiler or fresh pages may hold up one window.
  const Window earlier = std::exchange(suspect_, window);
  if (earlier.launches == 0) return false;
  const double lost = std::max(0.0, window.whole_seconds - window.seconds) * (1 + gathering_launches / window.launches);
  if (clock_ < until_ || lost + 2 * window.gather_seconds > experiment_share * spread_seconds_) return false;
  if (earlier.pace() < window.pace()) suspect_ = earlier;
  longest_seconds_ = std::max(earlier.longest_seconds, window.longest_seconds);
  return true;
}

void SplitAudit::judge_held(const Window& window) {
  const double ratio = suspect_.pace() / window.pace();
  const bool holding = ratio > 1;
  const double lost = holding ? (1 - 1 / ratio) * spread_seconds_ : (1 - ratio) * test_seconds_;
  until_ = clock_ + tuning::forgiving_ratio * (lost + 2 * suspect_.gather_seconds);
  // Each experiment that confirms the spreading puts the next one off for longer.
  if (!holding) until_ = std::max(until_, clock_ + spread_seconds_);
  if (holding) spread_seconds_ = 0;
  proven_seconds_ = ratio > proven_ratio ? longest_seconds_ : 0;
  enter(holding ? Phase::holding : Phase::free);
}

}  // namespace clsel
