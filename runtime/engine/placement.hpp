#pragma once

#include "engine/kernel_state.hpp"
#include "engine/memories.hpp"
#include "engine/options.hpp"
#include "engine/partitions.hpp"

namespace clsel {

/// Who may take part in a launch, and on what terms.
struct Placement {
  /// It has one layer when the launch must stay in one piece, and else its layers are the launch's middle ones.
  Work work;
  std::vector<Lodgings> lodgings;  ///< For each candidate.
  std::string reason;              ///< Why it stays on one device, if that is settled.
  enum class Basis { scheduler, habit, partition, rest } basis = Basis::scheduler;
  double predicted_seconds = 0;  ///< Unless the scheduler is the basis.
  bool moves_in = false;         ///< It is the first launch of a changed partition.
};

/// Decides what can be decided before a launch starts, and remembers how it went.
class Placer {
 public:
  Placer(Roster& roster, const Memories& memories) : options_(roster.options), roster_(roster), memories_(memories) {}

  /// `queued` launches wait behind this one. Throws when no device is left that can run it.
  Placement place(const Launch& launch, const KernelState& kernel, std::uint64_t queued);
  /// For what is left of a launch after a rollback.
  Placement place_rest(const Launch& launch, const KernelState& kernel, std::vector<Chunk> done) const;
  void ran(const Launch& launch, KernelState& kernel, const Placement& placement,
           const std::vector<Contribution>& contributions, double seconds);
  /// The buffer's slices no longer lie where launches left them.
  void forget(BufferId buffer) { partitions_.forget(buffer); }

  /// The device on which the launch will run whole, if that is known without looking at the others.
  std::optional<DeviceId> settled_device(const Launch& launch, const KernelState& kernel) const;

 private:
  Placement describe(const Launch& launch, const KernelState& kernel, const std::vector<DeviceId>& devices,
                     bool cut) const;
  Placement describe_all(const Launch& launch, const KernelState& kernel, bool cut) const;
  bool follows_habit(const Launch& launch, const KernelState& kernel) const;
  void settle_homes(const Launch& launch, const KernelState& kernel, Placement& placement) const;
  std::optional<Placement> by_partition(const Launch& launch, const KernelState& kernel, std::uint64_t queued);

  const EngineOptions& options_;
  Roster& roster_;
  const Memories& memories_;
  Partitions partitions_;
};

}  // namespace clsel
