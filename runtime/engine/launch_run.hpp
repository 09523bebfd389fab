#pragma once

#include <deque>
#include <optional>
#include <set>
#include <unordered_map>

#include "engine/placement.hpp"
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
  /// Further launches will follow, so each device's layers should lie together.
  void keep_together() { schedule_.keep_together(); }

  void finished(Finished event, double now);
  /// Throws when the attempt has destroyed its own inputs.
  void failed(DeviceId device, const Failed& event, double now);
  /// Sends the chunks that waited for a build or a transfer.
  void resume(double now);
  /// The same, when only what one device holds has changed.
  void resume(DeviceId device, double now);

  bool done() const { return schedule_.done(); }
  /// No device is left, and none has changed anything.
  bool untouched_and_stuck() const { return stuck() && schedule_.layers_done() == 0; }
  bool stuck() const { return slots_left_ == 0 && attempts_.empty() && !done(); }
  double fraction_done() const;

  struct Outcome {
    std::vector<Contribution> contributions;  ///< Of the devices with accepted chunks.
    double compile_seconds = 0;               ///< That the launch stood still for.
    double predicted_end = 0;
  };
  /// Also adds the devices' rates to the kernel's history.
  Outcome conclude();

 private:
  struct Slot {
    std::deque<Chunk> waiting;
    bool used = false;
    bool lost = false;
    Effort first;  // Warms caches and pages, so it counts only if nothing follows.
    Effort later;
    double moment = 0;  // The sum of its chunks' work times their position.
    double compile_seconds = 0;
  };
  struct Attempt {
    std::size_t slot = 0;
    Chunk chunk;
    std::vector<Place> places;
    double sent = 0;
    std::uint64_t bytes_up = 0;
    bool guarded = false;
  };

  DeviceId device_of(std::size_t slot) const { return schedule_.work().candidates[slot].device; }
  Chunk in_range(Chunk chunk) const;
  void assign(const std::vector<Assignment>& assignments, double now);
  bool can_run(std::size_t slot) const;
  void send_waiting(std::size_t slot, double now);
  bool inputs_at_hand(std::size_t slot, Chunk chunk, double now);
  void add_copies(DeviceId device, const BufferArgument& argument, Run& run);
  void send(std::size_t slot, Chunk chunk, double now);
  void accept(const Attempt& attempt, Finished& event);
  void give_up(std::size_t slot, std::vector<Chunk> chunks, double now);
  std::map<DeviceId, Effort> efforts() const;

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
};

}  // namespace clsel
