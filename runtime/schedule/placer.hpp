#pragma once

#include <cmath>
#include <map>

#include "memory/homes.hpp"
#include "schedule/pace.hpp"
#include "schedule/placement.hpp"
#include "schedule/recurring_traffic.hpp"
#include "schedule/timeline.hpp"

namespace clsel {

/// Decides where each launch runs: whole on the device that would finish it first, split along a partition, or chunk by
/// chunk as a scheduler wishes.
///
/// The option that is best once its data is in place may not be the best for this launch. The time lost by staying is
/// then added up, together with what queued launches will lose, and the data moves when that exceeds the move's price.
class Placer {
 public:
  Placer(const EngineOptions& options, DeviceTable& devices, const Allocations& allocations, const Homes& homes,
         const CostModel& costs)
      : timeline(devices),
        options_(options),
        devices_(devices),
        allocations_(allocations),
        homes_(homes),
        costs_(costs),
        layout_(options, devices, allocations, costs) {}

  /// Some device must be fit for the launch. `queued` launches of the kernel wait behind it, and `done` are its chunks
  /// that need not run again. Nothing means that the decision waits for a build or for work under way.
  std::optional<Placement> place(const Launch& launch, KernelState& kernel, std::uint64_t queued,
                                 const std::vector<Chunk>& done, double now);
  /// Whether the devices of a placement may get more work now.
  bool admits(const Placement& placement);

  /// Where the kernel's last launch ran whole, or else where it is fastest.
  std::optional<DeviceId> usual_device(KernelId id, const KernelState& kernel) const;
  /// How many of the latest launches in a row have run whole on the device.
  std::uint64_t launches_in_a_row(DeviceId device) const { return device == last_device_ ? launches_in_a_row_ : 0; }
  /// Whether the next launch of a kernel whose buffers lie on one device should be analysed. Most are not, once that
  /// has kept leading to nothing.
  bool wants_footprints(KernelId kernel);
  /// Whether a launch of that length is sure to stay on one device, even if it is planned after `queued` others.
  bool holds(double seconds, std::size_t queued) const {
    return audit_.holds(seconds) && (!audit_.testing() || queued == 0);
  }

  /// For each launch, repeats included.
  void planned(const Launch& launch, const Placement& placement, double now);
  void planned(const HostAccess& access);
  /// A launch has ended, `seconds` after the previous task.
  void ended(const Launch& launch, const Placement& placement, double seconds);
  /// One that was timed is told here too. Each device's compiler took up to `compile_seconds`.
  void ran(const Launch& launch, KernelState& kernel, const Placement& placement,
           const std::vector<Contribution>& contributions, double seconds, double compile_seconds);

  void forget(BufferId buffer);
  void forget(KernelId kernel);
  /// Something has surprised, so the next launches are decided and timed anew.
  void retime();
  /// The same when planned launches are dropped.
  void reconsider();
  /// Changes whenever earlier placements must not be repeated.
  std::uint64_t epoch() const { return epoch_; }
  void end_repeats() { ++epoch_; }

  Timeline timeline;

 private:
  // How launches of about one size have run.
  struct Site {
    int size = 0;
    bool split = false;
    auto operator<=>(const Site&) const = default;  // NOLINT(modernize-use-nullptr)
  };
  struct Record {
    std::map<int, std::optional<DeviceId>> last_devices;  // By size; none for a split.
    // What a launch had to fetch although the one before had run in the same place, since other kernels take the data
    // away.
    std::map<Site, double> refetch_seconds;
    bool in_trial = false;
    bool tried_sharer = false;
    bool recalled = false;
    double most_items = 0;  // Of a launch that was timed.
    double compile_seconds = 0;
    std::optional<DeviceId> device;  // Of the last decision, unless that was a split.
    std::uint32_t streak = 0;        // Decisions in a row with that outcome.
    std::uint64_t launches_since_decision = 0;
    std::uint64_t launches_until_timed = 0;
    std::uint32_t trials = 0;
    std::uint64_t launches_until_trial = 0;
    std::uint64_t move = 0;  // The last that it has followed, and for how many launches it still does.
    std::uint64_t settling = 0;
    double sample_share = 0;
    std::uint64_t splits_ended = 0;
    std::uint32_t uneven_splits = 0;  // In a row.
    std::uint32_t uneven_left = 0;
    std::uint32_t stays = 0;  // Decisions in a row that had exact footprints and no use for them.
    std::uint64_t coarse_launches = 0;
  };
  struct Option {
    DeviceId device{};
    std::shared_ptr<Partition> partition;  // Null for a whole launch.
    double seconds = 0;                    // Of the kernel.
    double steady_end = HUGE_VAL;          // With the data in place.
    double end = HUGE_VAL;
    double transfer_seconds = 0;
    double overhead_seconds = 0;  // Of a split.
  };

  static Site site_of(const Launch& launch, const Option& option);
  static void note_refetch(const Launch& launch, const Option& chosen, Record& record);
  bool able(const Launch& launch, const KernelState& kernel, DeviceId device) const;
  std::optional<DeviceId> untried_sharer(const KernelState& kernel, const Record& record) const;
  bool needs_trial(const Launch& launch, const KernelState& kernel, const Record& record) const;
  bool is_held(KernelState& kernel, Record& record, double whole_seconds);
  void add_audit_terms(const Launch& launch, double whole_seconds, bool held, Placement& placement) const;
  std::optional<Placement> at_homes(const Launch& launch, KernelState& kernel, bool cut) const;
  std::optional<Placement> as_told(const Launch& launch, const KernelState& kernel, Record& record,
                                   std::uint64_t queued);
  std::optional<Placement> in_chunks(const Launch& launch, const KernelState& kernel, const Partition* partition) const;
  double ready_at(const Launch& launch, double now) const;
  std::optional<Placement> decide(const Launch& launch, const KernelState& kernel, Record& record, bool cut, bool held,
                                  std::uint64_t queued, double now);
  std::vector<Partition::Offer> offers(const Launch& launch, const KernelState& kernel) const;
  std::shared_ptr<Partition> partition_for(const Launch& launch, std::vector<Partition::Offer> offers,
                                           std::uint64_t queued);
  double compile_seconds(const KernelState& kernel, const Record& record, DeviceId device) const;
  double host_seconds(DeviceId device, double bytes) const;
  double start_at(DeviceId device, double now) const;
  Option split_option(const Launch& launch, const KernelState& kernel, std::shared_ptr<Partition> partition,
                      double ready, double now) const;
  void add_price(const Launch& launch, const KernelState& kernel, const Record& record, bool cut, Option& option) const;
  std::optional<Placement> split(const Launch& launch, const KernelState& kernel, Record& record, const Option& option);
  Placement whole(const Launch& launch, const KernelState& kernel, Record& record, DeviceId device, bool cut);
  void set_repeats(Record& record, std::optional<DeviceId> device, Placement& placement) const;

  const EngineOptions& options_;
  DeviceTable& devices_;
  const Allocations& allocations_;
  const Homes& homes_;
  const CostModel& costs_;
  Layout layout_;
  Partitions partitions_;
  std::shared_ptr<Partition> last_partition_;
  std::vector<std::pair<BufferId, ByteRange>> latest_writes_;  // If it ran whole, or followed a partition.
  bool latest_was_split_ = false;
  RecurringTraffic recurring_;
  std::unordered_map<KernelId, Record> records_;
  DeviceId last_device_{};
  std::uint64_t launches_in_a_row_ = 0;
  SplitAudit audit_;
  Pace pace_;
  std::size_t stale_splits_ = 0;  // Under way, and of no use to `pace_`.
  bool backed_up_ = false;
  std::pair<DeviceId, std::size_t> refused_by_;  // The device that had no room for a split, and its runs then.
  double regret_seconds_ = 0;
  double reluctance_ = 1;
  double forgiven_at_ = 0;
  std::uint64_t moves_ = 0;
  bool moved_to_split_ = true;
  std::uint64_t epoch_ = 0;
};

}  // namespace clsel
