#pragma once

#include <deque>
#include <optional>
#include <set>
#include <unordered_map>

#include "engine/kernel_state.hpp"
#include "engine/memories.hpp"
#include "schedule/schedule.hpp"

namespace clsel {

/// One launch under way: it turns the schedule's chunks into commands, and accepts their results.
class LaunchRun {
 public:
  /// `work` has one layer when the launch must stay in one piece, and else its layers are the launch's middle ones.
  LaunchRun(Launch launch, Scheduler scheduler, Work work, KernelState& kernel, Roster& roster, Memories& memories);

  void start(double now);
  /// The head will read these bytes next, so chunks should bring them along.
  void want(std::vector<Extent> extents) { wanted_ = std::move(extents); }

  void finished(const Finished& event, double now);
  /// Throws when the attempt has destroyed its own inputs.
  void failed(DeviceId device, const Failed& event, double now);
  /// Sends the chunks that waited for a build or a fetch.
  void resume(double now);

  bool done() const { return schedule_.done(); }
  /// No device is left, and none has changed anything.
  bool untouched_and_stuck() const { return stuck() && schedule_.layers_done() == 0; }
  bool stuck() const { return slots_left_ == 0 && attempts_.empty() && !done(); }
  double fraction_done() const;

  struct Outcome {
    std::vector<DeviceId> devices;  ///< Those with accepted chunks.
    double compile_seconds = 0;     ///< That the launch stood still for.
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
    double compile_seconds = 0;
  };
  struct Attempt {
    std::size_t slot = 0;
    Chunk chunk;
    double sent = 0;
    std::uint64_t bytes_up = 0;
    bool guarded = false;
  };

  DeviceId device_of(std::size_t slot) const { return schedule_.work().candidates[slot].device; }
  Chunk in_range(Chunk chunk) const;
  MemoryId memory_for(std::size_t slot, const BufferArgument& argument) const;
  void assign(const std::vector<Assignment>& assignments, double now);
  void send_waiting(std::size_t slot, double now);
  bool inputs_at_hand(std::size_t slot, Chunk chunk, double now);
  void send(std::size_t slot, Chunk chunk, double now);
  void give_up(std::size_t slot, std::vector<Chunk> chunks, double now);

  Launch launch_;
  Schedule schedule_;
  bool adaptive_;
  KernelState& kernel_;
  Roster& roster_;
  Memories& memories_;
  std::vector<Slot> slots_;
  std::set<std::size_t> held_up_;
  std::size_t slots_used_ = 0;
  std::size_t slots_left_ = 0;
  std::unordered_map<AttemptId, Attempt> attempts_;
  std::vector<Extent> wanted_;
};

}  // namespace clsel
