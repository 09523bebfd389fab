#pragma once

#include <optional>
#include <set>

#include "memory/allocations.hpp"
#include "model/history.hpp"
#include "protocol/messages.hpp"

namespace clsel {

/// What the devices build.
struct KernelSources {
  KernelSources(KernelSource source) : usual(std::make_shared<const KernelSource>(std::move(source))) {}
  KernelSources(std::vector<std::shared_ptr<const KernelSource>> all, std::size_t lead)
      : usual(all.at(lead)), by_device(std::move(all)) {}

  std::shared_ptr<const KernelSource> usual;
  std::vector<std::shared_ptr<const KernelSource>> by_device;  ///< Empty if all build the usual one.
  bool in_background = false;                                  ///< The first builds do not hold their devices up.
};

/// One kernel across the devices of a run: its builds, and how fast it has run.
class KernelState {
 public:
  enum class Stage : std::uint8_t { unbuilt, building, built, refused };
  using Efforts = std::span<const std::pair<DeviceId, Effort>>;

  /// Starts building on every device if `everywhere`, else on those that are not far slower than the best. A verbatim
  /// source starts on one. The commands for that are appended to `builds`. Builds are timed by `clock`.
  KernelState(KernelId id, KernelSources sources, KernelHistory history, DeviceTable& devices,
              const Allocations& allocations, std::vector<Build>& builds, bool everywhere, const double& clock);

  void build_on(DeviceId device);
  void built(const Built& event);
  /// The device will never answer.
  void lose(DeviceId device);
  /// Stops waiting for first builds that take far longer than the patience.
  void hurry(double patience_seconds);
  /// So far, if the build is still under way.
  double build_seconds(DeviceId device) const;

  /// Whether the first builds are still under way.
  bool pending() const { return first_builds_ > 0; }
  /// Throws what the first compiler said unless some device has built the kernel.
  void require_built() const;

  Stage stage(DeviceId device) const { return on_[index(device)].stage; }
  /// Any device's; parameters are the same on all.
  const KernelSignature& signature() const { return on_[index(*first_built_)].signature; }
  /// The device's own, once it has built the kernel.
  const KernelSignature& signature(DeviceId device) const {
    return stage(device) == Stage::built ? on_[index(device)].signature : signature();
  }
  /// Whether a plan from before the device's build still holds.
  bool suits(DeviceId device, const AllocationPlan& plan) const;

  /// A launch is prepared in two steps, between which its footprints may be inferred. The first checks it and settles
  /// its local size. The second gives an error unless some device can run it.
  void settle(Launch& launch) const;
  std::optional<Error> misfit(const Launch& launch) const;
  /// Why the device cannot run a prepared launch.
  std::optional<std::string> why_unfit(const Launch& launch, DeviceId device) const;

  /// Why a prepared launch cannot be split now.
  std::vector<Reason> reasons_whole(const Launch& launch) const;
  /// The next launches do not speculate, and each time there are more of them.
  void misspeculated();
  void count_unspeculated() { unspeculated_left_ -= unspeculated_left_ > 0 ? 1 : 0; }

  /// Whether only a driver can tell if it takes the launch, and none has taken one like it yet.
  bool may_be_refused(const Launch& launch) const;
  void accepted(const Launch& launch);
  /// The device gets no more launches like it.
  void refused(const Launch& launch, DeviceId device, std::string error);

  const KernelSource& source() const { return *sources_.usual; }
  /// Whether its launches write to standard output, which orders them.
  bool prints() const { return source().traits.prints; }

  const KernelHistory& history() const { return history_; }
  /// Adds the efforts of the devices that took part in a launch to the history. Some may be empty.
  void ran(const Launch& launch, Efforts efforts);
  /// The length up to which launches have proved better off on one device than spread over these, or 0. Such a finding
  /// serves only a few runs.
  double recall_held_seconds();
  void store_held_seconds(double seconds);
  bool has_run_on(DeviceId device) const { return on_[index(device)].has_run; }
  /// Work-items a second, or 0.
  double learned_rate(DeviceId device) const { return on_[index(device)].rate; }
  /// Whether the device ran all of the launch at its last timing.
  bool timed_whole(DeviceId device) const { return on_[index(device)].timed_whole; }
  /// Whether the rates rest on more than one launch of this kind.
  bool confirmed() const { return confirmed_; }
  /// Whether another device is like this one.
  bool has_equal(DeviceId device) const;
  /// The device with the highest learned rate.
  std::optional<DeviceId> fastest() const { return fastest_; }
  /// Counts the time of a launch.
  void spend(double seconds) { seconds_spent_ += seconds; }
  /// Whether the device has built the kernel, and its rate is unknown.
  bool untried(DeviceId device) const;
  /// Whether it is untried, and the kernel is used enough for finding out to pay.
  bool worth_a_try(DeviceId device) const;

 private:
  struct OnDevice {
    Stage stage = Stage::unbuilt;
    bool first = false;
    bool has_run = false;
    bool timed_whole = false;
    double start = 0;
    double end = 0;
    double rate = 0;
    std::uint64_t timings = 0;
    std::uint64_t last_timing = 0;  // Among the kernel's.
    KernelSignature signature;
    std::string error;
    std::map<std::string, std::string> refusals;  // By the shapes of launches.
  };

  void start_first_builds(double slowest_ratio);
  void find_fastest();
  void rescale_others(Efforts efforts, std::vector<double> before);
  void share_with_equals(Efforts efforts);

  KernelId id_;
  KernelSources sources_;
  KernelHistory history_;
  DeviceTable& devices_;
  const Allocations& allocations_;
  std::vector<Build>& builds_;
  const double& clock_;
  std::vector<OnDevice> on_;
  std::set<std::string> accepted_shapes_;
  std::pair<Sizes, std::string> last_work_;       // The size and the scalars of the last timed launch.
  Effort largest_;                                // Of the recent ones.
  std::uint64_t least_group_limit_ = UINT64_MAX;  // Of the builds.
  std::uint64_t timings_ = 0;
  bool confirmed_ = false;
  bool opaque_scalars_ = false;
  std::uint64_t unspeculated_ = 1;
  std::uint64_t unspeculated_left_ = 0;
  double seconds_spent_ = 0;
  std::size_t first_builds_ = 0;
  std::optional<DeviceId> first_built_;
  std::optional<DeviceId> fastest_;
};

}  // namespace clsel
