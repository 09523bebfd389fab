#pragma once

#include "schedule/placement.hpp"

namespace clsel {

/// What the timed chunks of one launch have shown of each of its candidates.
class ChunkTimes {
 public:
  ChunkTimes(const Launch& launch, const Placement& placement, const CostModel& costs)
      : launch_(launch), placement_(placement), costs_(costs), slots_(placement.work.candidates.size()) {}

  void add(std::size_t slot, Chunk chunk, const ChunkTiming& timing);

  /// Of the devices that have done a chunk.
  std::vector<Contribution> contributions() const;
  /// For the kernel's history. `speeds` are the scheduler's, if it has any.
  std::vector<std::pair<DeviceId, Effort>> efforts(const std::vector<double>& speeds) const;
  /// The least and the most that those devices spent in their compilers.
  std::pair<double, double> compile_seconds() const;
  double slowest_layer_seconds(std::size_t slot) const { return slots_[slot].slowest_layer_seconds; }

 private:
  struct Slot {
    Effort first;  // Warms caches and pages, so it counts only if nothing follows.
    Effort later;
    double moment = 0;  // The sum of its chunks' work times their position.
    double busy_seconds = 0;
    double compile_seconds = 0;
    double slowest_layer_seconds = 0;

    double work() const { return first.work + later.work; }
  };

  const Launch& launch_;
  const Placement& placement_;
  const CostModel& costs_;
  std::vector<Slot> slots_;
};

}  // namespace clsel
