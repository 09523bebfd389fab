#pragma once

#include <vector>

#include "schedule/forecast.hpp"
#include "schedule/policy.hpp"

namespace clsel {

/// The cost of `candidate` before it has started, given the time of a layer on it.
DeviceCost cost_at_start(const Candidate& candidate, double layer_seconds, double kernel_seconds);

/// A layer's time on `candidate`, copies included, from the time of the kernel alone.
double with_copies(const Candidate& candidate, double kernel_seconds);

/// What the chunks of one launch have shown of each candidate's speed.
///
/// Work may get heavier or lighter along the launch. A working device's own recent chunks show that; for the others
/// it is read off the reference, which is the device that does most of the work.
class Estimates {
 public:
  Estimates(const Work& work, std::size_t reference);

  /// A sample that is shorter than `least_seconds` proves nothing.
  void add(std::size_t slot, const Sample& sample, double least_seconds);
  /// Takes effect only for a proven slot.
  void prefer_reference(std::size_t slot);

  std::uint64_t samples(std::size_t slot) const { return slots_[slot].samples; }
  /// Whether it has run a chunk that was neither its first nor lost in the cost of launching.
  bool proven(std::size_t slot) const { return slots_[slot].proven; }
  /// Whether it is unproven, or was measured while the work seemed much lighter.
  bool doubtful(std::size_t slot) const;
  /// Whether earlier launches have shown how it compares with the reference.
  bool learned(std::size_t slot) const {
    return work_->candidates[slot].learned_seconds > 0 && work_->candidates[reference_].learned_seconds > 0;
  }
  /// Whether a device's time for a layer has changed by more than noise does.
  bool irregular() const { return irregular_; }

  /// Seconds for a layer: from its own recent chunks if it is `working`, else scaled from the reference.
  double layer_seconds(std::size_t slot, bool working) const;
  /// The least that the evidence allows.
  double hoped_seconds(std::size_t slot) const;
  /// The part of `layer_seconds` that the kernel takes.
  double kernel_share(std::size_t slot) const;
  /// What its driver will probably spend compiling within its first chunk.
  double compile_seconds(std::size_t slot) const;

 private:
  struct Slot {
    std::uint64_t samples = 0;
    bool telling = false;  // Its times stand out from the cost of launching.
    bool proven = false;
    double layers = 0;  // These three are sums that fade.
    double busy_seconds = 0;
    double kernel_seconds = 0;
    double least_seconds = 1e300;
    double reference_then = 0;  // The reference's layer at the time of its last chunk.

    double layer_seconds() const { return busy_seconds / layers; }
  };

  double reference_seconds() const;
  double guessed_seconds(std::size_t slot) const;

  const Work* work_;
  std::vector<Slot> slots_;
  std::size_t first_;
  std::size_t reference_;
  double compile_seconds_ = 0;
  bool irregular_ = false;
};

}  // namespace clsel
