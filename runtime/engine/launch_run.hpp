#pragma once

#include <deque>

#include "recovery/spot_check.hpp"
#include "schedule/placement.hpp"

namespace clsel {

/// A launch that a scheduler hands out chunk by chunk. It asks for Runs, and accepts their results.
class LaunchRun {
 public:
  struct Request {
    std::size_t slot = 0;
    Chunk chunk;              ///< Of the launch.
    std::uint64_t check = 0;  ///< Not 0 for a vote in a spot check, all of whose results are private.
    std::vector<Place> places;
    bool tentative = false;  ///< Its results may yet be thrown away, so it counts only with `take_settled`.
  };
  struct Accepted {
    std::size_t slot = 0;
    Chunk chunk;
    ChunkTiming timing;
  };

  /// The devices must have room for the placement's allocations. All references must outlive the run. `check_credits`
  /// has an entry for each device, whose next chunk is spot-checked when that reaches 1.
  LaunchRun(const Launch& launch, const Placement& placement, KernelState& kernel, const EngineOptions& options,
            DeviceTable& devices, std::vector<double>& check_credits);

  /// Further launches will follow, so each device's layers should lie together.
  void keep_together() { schedule_.keep_together(); }
  /// A read of the results may follow at once, and is too late for chunks that have left. So local GPUs get one chunk
  /// each until `go_ahead`, or until the first is done.
  void hesitate() { hesitant_ = true; }
  void go_ahead() { hesitant_ = false; }
  /// Asks for no further chunk, so that the rest can be placed anew.
  void stop() { stopped_ = true; }

  /// The Runs to start now.
  std::vector<Request> take_requests(double now);
  /// Returns the chunk that has been accepted, if any. Private results that belong in the head's memory are added to
  /// `deposits`. Throws if a spot check finds a difference and no majority.
  std::optional<Accepted> finished(const Request& request, Finished result, std::vector<Deposit>& deposits, double now);
  /// The tentative chunks whose results are among the deposits now.
  std::vector<Accepted> take_settled() {
    return launch_.speculative && !done() ? std::vector<Accepted>{} : std::exchange(unsettled_, {});
  }
  /// Several chunks of a speculative launch have claimed it. The run has stopped, and has changed nothing.
  bool misspeculated() const { return claims_ > 1; }
  /// Like the next, for a launch whose stores may race. All that device's later chunks are checked.
  std::optional<std::pair<DeviceId, std::string>> take_doubted() { return std::exchange(doubted_, std::nullopt); }
  /// A device that a spot check has found wrong, and why. The run has stopped then.
  const std::optional<std::pair<DeviceId, std::string>>& outvoted() const { return outvoted_; }
  std::uint64_t take_checks_passed() { return std::exchange(checks_passed_, 0); }

  bool done() const { return schedule_.done(); }
  /// Whether every layer has been requested, and all results end up in place without the head.
  bool handed_out() const {
    return done() || (!has_private_results_ && schedule_.unassigned() == 0 && waiting_.empty());
  }
  /// It will ask for nothing more, although layers are left.
  bool stuck() const { return (stopped_ || slots_left_ == 0) && under_way_ == 0 && !done(); }
  double fraction_done() const;
  const Schedule& schedule() const { return schedule_; }

 private:
  void assign(const std::vector<Assignment>& assignments);
  bool can_run(std::size_t slot) const;
  void request(std::size_t slot, std::vector<Request>& requests, double now);
  std::vector<Place> places_for(std::size_t slot, Chunk chunk, bool in_private) const;
  std::optional<Accepted> accept(const Request& request, Finished result, std::vector<Deposit>& deposits, double now);
  void give_up(std::size_t slot, double now);

  // In spot_checks.cpp.
  bool fits_privately(std::size_t slot, Chunk chunk) const;
  bool add_voter(SpotCheck& check);
  bool start_spot_check(std::size_t slot, Chunk chunk);
  std::optional<Accepted> settle_spot_check(SpotCheck& check, std::vector<Deposit>& deposits, double now);

  const Launch& launch_;
  const Placement& placement_;
  KernelState& kernel_;
  const EngineOptions& options_;
  DeviceTable& devices_;
  std::vector<double>& check_credits_;
  Schedule schedule_;
  std::uint64_t first_layer_;  // Of the launch, where the schedule's layers begin.
  bool has_private_results_;
  std::map<std::size_t, std::deque<Request>> waiting_;  // By slot.
  std::vector<bool> sent_;
  std::vector<bool> lost_;
  std::size_t slots_left_;
  std::size_t under_way_ = 0;
  bool started_ = false;
  bool stopped_ = false;
  bool hesitant_ = false;
  std::vector<Accepted> unsettled_;
  std::vector<Deposit> held_deposits_;  // Until a speculative launch is done.
  std::size_t claims_ = 0;
  std::optional<std::pair<DeviceId, std::string>> doubted_;
  std::map<std::uint64_t, SpotCheck> checks_;
  std::uint64_t checks_started_ = 0;
  std::uint64_t checks_passed_ = 0;
  std::optional<std::pair<DeviceId, std::string>> outvoted_;
};

}  // namespace clsel
