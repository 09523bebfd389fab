#pragma once

#include <deque>
#include <optional>
#include <set>
#include <unordered_map>

#include "engine/placement.hpp"
#include "engine/spot_check.hpp"
#include "schedule/schedule.hpp"

namespace clsel {

/// One launch under way: it turns the schedule's chunks into commands, and accepts their results.
class LaunchRun {
 public:
  /// The devices must have room for the placement's lodgings, which must outlive the run.
  LaunchRun(Launch launch, Scheduler scheduler, const Placement& placement, KernelState& kernel, Roster& roster,
            Memories& memories);

  void start(double now);
  /// The head will read these bytes next, so chunks should bring them along.
  void want(std::vector<Extent> extents) { wanted_ = std::move(extents); }
  /// A read of the results may follow at once, and is too late for chunks that have left. So local GPUs get one chunk
  /// each until `go_ahead`, or until the first is done.
  void hesitate() { hesitant_ = true; }
  void go_ahead(double now);
  /// Further launches will follow, so each device's layers should lie together.
  void keep_together() { schedule_.keep_together(); }

  void finished(Finished event, double now);
  /// Whether the failure has spoiled the head's memory in a way that running the chunk again would not mend. Throws
  /// if that cannot be undone.
  bool damaged_by(const Failed& event) const;
  /// The device takes no further part. `attempt` need not be one of this launch.
  void failed(DeviceId device, AttemptId attempt, double now);
  /// Whether a device that has been silent for `excess_seconds` beyond all patience must be taken for hung.
  bool overdue(DeviceId device, double excess_seconds, double now);
  /// From now on it only accepts results.
  void stop() { stopped_ = true; }
  /// A device that a spot check has found wrong, and why. The run has stopped then.
  const std::optional<std::pair<DeviceId, std::string>>& outvoted() const { return outvoted_; }
  /// Sends the chunks that waited for a build or a transfer.
  void resume(double now);
  /// The same, when only what one device holds has changed.
  void resume(DeviceId device, double now);

  bool done() const { return schedule_.done(); }
  /// None of its candidates is left.
  bool stuck() const { return slots_left_ == 0 && attempts_.empty() && !done(); }
  /// The chunks that are done, those from before a rollback included.
  const std::vector<Chunk>& accepted() const { return accepted_; }
  double fraction_done() const;

  struct Outcome {
    std::vector<Contribution> contributions;  ///< Of the devices with accepted chunks.
    double compile_seconds = 0;               ///< That the launch stood still for.
    double predicted_end = 0;
  };
  /// Also adds the devices' rates to the kernel's history.
  Outcome conclude();

 private:
  enum class Purpose : std::uint8_t { work, vote, timing };
  struct Task {
    Chunk chunk;
    Purpose purpose = Purpose::work;
    std::uint64_t check = 0;  // A vote's spot check, or the slot for which it is timed.
  };
  struct Slot {
    std::deque<Task> waiting;
    bool used = false;
    bool sent = false;
    bool lost = false;
    Effort first;  // Warms caches and pages, so it counts only if nothing follows.
    Effort later;
    double moment = 0;  // The sum of its chunks' work times their position.
    double compile_seconds = 0;
    double slowest_layer_seconds = 0;
    double witnessed_layer_seconds = 0;  // What a witness allows it.
  };
  struct Attempt {
    std::size_t slot = 0;
    Task task;
    std::vector<Place> places;
    double sent = 0;
    std::uint64_t bytes_up = 0;
    Journal::Guard guard;
    std::optional<std::size_t> witness;
  };

  DeviceId device_of(std::size_t slot) const { return schedule_.work().candidates[slot].device; }
  Chunk in_range(Chunk chunk) const;
  void assign(const std::vector<Assignment>& assignments, double now);
  bool can_run(std::size_t slot) const;
  void send_waiting(std::size_t slot, double now);
  std::vector<Place> places_for(std::size_t slot, const Task& task) const;
  bool inputs_at_hand(std::size_t slot, const Task& task, double now);
  void add_copies(DeviceId device, const BufferArgument& argument, Run& run);
  Journal::Guard guard(DeviceId device, const Run& run);
  void send(std::size_t slot, const Task& task, double now);
  void accept(const Attempt& attempt, Finished& event);
  void count(const Attempt& attempt, const ChunkTiming& timing, std::uint64_t bytes_down, double now);
  void give_up(std::size_t slot, std::vector<Chunk> chunks, double now);
  std::map<DeviceId, Effort> efforts() const;

  // In witnesses.cpp.
  bool fits_privately(std::size_t slot, Chunk chunk) const;
  std::optional<std::size_t> find_witness(const std::function<bool(std::size_t)>& suits) const;
  bool add_witness(SpotCheck& check);
  bool start_spot_check(std::size_t slot, Chunk chunk, double now);
  void voted(const Attempt& attempt, const Finished& event, double now);
  void settle_spot_check(std::uint64_t id, double now);
  void withdraw_from_checks(std::size_t slot, double now);
  double allowed_ratio(std::size_t slot, std::size_t other, double slack) const;
  bool ask_for_timing(std::size_t slot, Attempt& attempt, double now);
  void timed(const Attempt& attempt, const Finished& event);

  Launch launch_;
  Schedule schedule_;
  const std::vector<Lodgings>& lodgings_;
  bool explores_;
  KernelState& kernel_;
  Roster& roster_;
  Memories& memories_;
  std::vector<Slot> slots_;
  std::unordered_map<DeviceId, std::size_t> slot_of_;
  std::set<std::size_t> held_up_;
  std::set<std::size_t> held_by_others_;  // Those of `held_up_` that wait for a transfer to another device.
  std::size_t slots_used_ = 0;
  std::size_t slots_left_ = 0;
  std::unordered_map<AttemptId, Attempt> attempts_;
  std::vector<Extent> wanted_;
  std::vector<Chunk> accepted_;
  bool stopped_ = false;
  bool hesitant_ = false;
  std::map<std::uint64_t, SpotCheck> checks_;
  std::uint64_t checks_started_ = 0;
  std::optional<std::pair<DeviceId, std::string>> outvoted_;
};

}  // namespace clsel
