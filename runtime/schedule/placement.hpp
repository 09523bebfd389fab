#pragma once

#include "schedule/cost_model.hpp"
#include "schedule/partitions.hpp"
#include "schedule/schedule.hpp"
#include "schedule/split_audit.hpp"

namespace clsel {

/// Who runs a launch, and on what terms.
struct Placement {
  /// Its layers are the launch's middle ones. For a launch that is planned at once, only the candidates' devices are
  /// set.
  Work work;
  std::vector<AllocationPlan> allocations;  ///< For each candidate.
  /// If the launch is planned at once, its chunks, ascending by slot, and their predicted times. Else `scheduler` hands
  /// them out.
  std::vector<Assignment> chunks;
  std::vector<double> chunk_seconds;
  Scheduler scheduler = Scheduler::adaptive;

  std::shared_ptr<Partition> partition;  ///< That it follows.
  std::vector<Reason> reasons;           ///< Why it stays on one device, if that is settled.
  double predicted_seconds = 0;          ///< 0 for unknown.
  double transfer_seconds = 0;           ///< The part of that which the model gives to copies.
  double modelled_seconds = 0;           ///< Of a split that is handed out, to set its real time against.
  bool timed = true;                     ///< Its chunks report their times.
  bool steers = false;                   ///< Later decisions need them, so the head must not run far ahead.
  bool all_timed = false;                ///< Its repeats report them too, and not just now and then.
  bool trial = false;                    ///< The kernel's next launch needs its times.
  std::uint32_t repeats = 0;             ///< How often its plan may be used again without a new decision.
  SplitAudit::Terms audit;

  bool at_once() const { return !chunks.empty(); }
  DeviceId device(std::size_t slot) const { return work.candidates[slot].device; }
};

/// Turns a decision into a placement: it finds room for the buffers, and sees whether the launch can be planned at
/// once.
class Layout {
 public:
  Layout(const EngineOptions& options, DeviceTable& devices, const Allocations& allocations, const CostModel& costs)
      : options_(options), devices_(devices), allocations_(allocations), costs_(costs) {}

  /// Chunks serve only to overlap its transfers or to fit its memory, and only if the launch may be `cut`.
  Placement on_one(const Launch& launch, const KernelState& kernel, DeviceId device, bool cut) const;
  /// Each device gets the layers up to its end.
  Placement along(const Launch& launch, const KernelState& kernel, std::span<const DeviceId> devices,
                  std::span<const double> ends) const;
  /// The scheduler has the choice of all devices. Each starts on its part of `partition`, if there is one.
  Placement by_scheduler(const Launch& launch, const KernelState& kernel, const Partition* partition = nullptr) const;
  /// For the layers that a launch has left.
  Placement rest(const Launch& launch, const KernelState& kernel, std::vector<Chunk> done) const;

 private:
  Placement all_candidates(const Launch& launch, const KernelState& kernel) const;
  void settle_homes(const Launch& launch, const KernelState& kernel, Placement& placement) const;
  void plan_at_once_if_possible(const Launch& launch, const KernelState& kernel, Placement& placement) const;

  const EngineOptions& options_;
  DeviceTable& devices_;
  const Allocations& allocations_;
  const CostModel& costs_;
};

}  // namespace clsel
