#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <variant>

#include "engine/launch_run.hpp"
#include "model/error.hpp"

namespace clsel {

/// The head as a state machine: operations and events go in, chores and commands come out. It has no clock, so
/// callers pass the time. Operations take effect in order. Not thread-safe.
class Engine {
 public:
  /// `devices` are the selected ones, best first.
  Engine(const std::vector<Device>& devices, EngineOptions options);

  /// Memory that clsel has `allocated` may be pinned now, so the program must leave it alone until `quiet`.
  void add_buffer(BufferRef buffer, std::uint64_t alignment, bool allocated, double now);
  /// The kernel can be launched once it is no longer pending.
  KernelState& add_kernel(KernelId id, KernelSource source, KernelHistory history, double now);
  KernelState& kernel(KernelId id) { return kernels_.at(id); }

  /// A launch must have been prepared by its kernel. The operation is over once `completed` reaches the
  /// number that this returns.
  std::uint64_t submit(Operation operation, double now);
  void handle(DeviceId device, Event event, double now);
  /// The device will never answer again, as when its rank is dead.
  void lose(DeviceId device, const std::string& reason, double now);
  /// Looks for devices that hang. Call it a few times a second while waiting.
  void tick(double now);
  /// Results that are still on devices will not be wanted.
  void close() { closing_ = true; }
  std::vector<Chore> take_chores() { return std::exchange(roster_.chores, {}); }
  std::vector<Order> take_orders() { return std::exchange(roster_.outbox, {}); }

  /// The short path. If the launch belongs on one local device that holds its inputs, and nothing else is under way,
  /// it counts as started, and the caller does the chores and enqueues the returned command itself. The caller calls
  /// `left_short_path` once the device has finished, and before it submits anything.
  std::optional<std::pair<DeviceId, Run>> short_path(const Launch& launch, double now);
  void short_path_failed(const Error& error, double now);
  void left_short_path(double now);

  /// Ends the run: no further command is made, and queued operations are dropped.
  void abort(const Error& error);
  const std::optional<Error>& failure() const { return failure_; }

  std::uint64_t completed() const { return completed_; }
  std::uint64_t submitted() const { return completed_ + queue_.size() - replay_left_; }
  /// Whether no worker is at an attempt.
  bool quiet() const { return roster_.quiet(); }
  /// Launches done, with the finished part of the current one.
  double progress() const;
  Summary summary() const;
  /// In the order in which they failed.
  const std::vector<DeviceId>& failed_devices() const { return failed_devices_; }
  const std::vector<TraceEntry>& trace() const { return roster_.trace; }

  /// What a policy would be told of a device, for a prepared launch that started now. Throws if it does not fit.
  Candidate describe(const Launch& launch, DeviceId device) const;

 private:
  void step(double now, const std::function<void()>& change);
  void dispatch(DeviceId device, Event event, double now);
  void advance(double now);
  void pop();
  bool advance(const Launch& launch, double now);
  bool advance(const HostAccess& access, double now);
  bool advance(const Forget& forget, double now);
  bool advance(const Restore& write, double now);
  void log(const Launch& launch);
  bool start_run(const Launch& launch, double now);
  void conclude(const Launch& launch, double now);
  void count_launch(KernelState& kernel, bool split, double predicted_seconds);
  std::vector<Extent> wanted_next() const;
  void set_busy(bool busy, double now);

  // In direct.cpp: launches that need neither a schedule nor a transfer.
  std::optional<std::pair<DeviceId, Run>> direct_run(const Launch& launch);
  void count_direct_run(DeviceId device, const Run& run);
  bool start_batch();
  void end_batch(DeviceId device, const Finished& event);

  // In recovery.cpp.
  void mark_failed(DeviceId device, const std::string& error);
  void handle_failure(DeviceId device, const Failed& failed, double now);
  void give_up_on(DeviceId device, const std::string& reason, double now);
  bool hangs(DeviceId device, double now);
  void begin_recovery();
  bool recover();
  void mirror_open_writes();
  void keep_open_writes();
  bool checkpoint(double now);
  bool prepare_to_forget(const Forget& forget, double now);

  Roster roster_;
  Memories memories_{roster_};
  const EngineOptions& options_ = roster_.options;
  Placer placer_{roster_, memories_};
  std::map<KernelId, KernelState> kernels_;
  std::deque<Operation> queue_;
  std::size_t reads_queued_ = 0;
  std::uint64_t completed_ = 0;
  std::optional<Placement> placement_;
  std::unique_ptr<LaunchRun> run_;
  double run_start_ = 0;
  std::size_t batch_launches_ = 0;  // At the front of the queue.
  double batch_seconds_ = 0;        // 0 for unknown.
  DeviceId direct_device_{};
  bool on_short_path_ = false;
  std::optional<double> busy_since_;
  bool all_predicted_ = true;
  std::vector<DeviceId> failed_devices_;
  std::optional<Error> failure_;

  bool front_logged_ = false;        // The launch at the front of the queue is in the journal.
  std::vector<Extent> open_writes_;  // What the program may write until its next launch.
  std::optional<std::pair<double, std::uint64_t>> checkpoint_start_;  // The time, and the bytes moved by then.
  bool recovering_ = false;
  std::size_t replay_left_ = 0;         // At the front of the queue.
  std::uint64_t launches_counted_ = 0;  // Of those to come, since they ran before.
  std::vector<Chunk> resumed_chunks_;   // Of the next launch, which need not run again.
  std::map<BufferId, BufferRef> to_relocate_;
  std::set<BufferId> relocated_;
  bool closing_ = false;
};

}  // namespace clsel
