#pragma once

#include <optional>

#include "engine/habit.hpp"
#include "engine/memories.hpp"
#include "model/history.hpp"

namespace clsel {

/// One kernel across the devices of a run.
class KernelState {
 public:
  enum class Stage : std::uint8_t { unbuilt, building, built, refused };

  /// Starts building on every device if `everywhere`, else on those that are not far slower than the best.
  KernelState(KernelId id, KernelSource source, KernelHistory history, Roster& roster, const Memories& memories,
              bool everywhere);

  void build_on(DeviceId device);
  void built(DeviceId device, const Built& event);
  /// The device will never answer.
  void lose(DeviceId device);
  /// Stops waiting for first builds that take far too long.
  void hurry();
  /// So far, if the build is still under way.
  double build_seconds(DeviceId device) const;

  /// Whether the first builds are still under way.
  bool pending() const { return first_builds_ > 0; }
  /// Throws what the first compiler said unless some device has built the kernel.
  void require_built() const;

  Stage stage(DeviceId device) const { return builds_[index(device)].stage; }
  /// Any device's; parameters are the same on all.
  const KernelSignature& signature() const { return builds_[index(*first_built_)].signature; }

  /// The device's own, once it has built the kernel.
  const KernelSignature& signature(DeviceId device) const {
    return stage(device) == Stage::built ? builds_[index(device)].signature : signature();
  }
  /// Whether lodgings from before the device's build still hold.
  bool suits(DeviceId device, const Lodgings& lodgings) const;

  /// A launch is prepared in two steps, between which its footprints may be inferred. The first checks it and settles
  /// its local size. The second throws unless some device can run it.
  void settle(Launch& launch) const;
  void require_fit(const Launch& launch) const;
  /// Why the device cannot run a prepared launch.
  std::optional<std::string> why_unfit(const Launch& launch, DeviceId device) const;

  const KernelSource& source() const { return source_; }
  const KernelHistory& history() const { return history_; }
  /// Whether the kernel has been used enough for it to pay to try a device whose rate is unknown.
  bool well_used() const { return seconds_spent_ > well_used_seconds; }
  /// Counts a launch. When that makes the kernel well used, its habit ends.
  void spend(double seconds);
  /// Adds the efforts of the devices that took part in a launch to the history. Some may be empty.
  void ran(const std::map<DeviceId, Effort>& efforts);
  bool has_run_on(DeviceId device) const { return builds_[index(device)].has_run; }
  /// Work-items a second, or 0.
  double learned_rate(DeviceId device) const;
  KernelSummary& tally();

  Habit habit;

 private:
  struct DeviceBuild {
    Stage stage = Stage::unbuilt;
    bool first = false;
    bool has_run = false;
    double start = 0;
    double end = 0;
    KernelSignature signature;
    std::string error;
  };

  static constexpr double well_used_seconds = 0.3;

  void start_first_builds(double slowest_ratio);

  KernelId id_;
  KernelSource source_;
  KernelHistory history_;
  Roster& roster_;
  const Memories& memories_;
  KernelSummary* tally_ = nullptr;
  std::vector<DeviceBuild> builds_;
  double seconds_spent_ = 0;
  std::size_t first_builds_ = 0;
  std::optional<DeviceId> first_built_;
};

}  // namespace clsel
