#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <variant>

#include "engine/launch_run.hpp"
#include "model/error.hpp"

namespace clsel {

/// The head's program is about to use some bytes itself.
struct HostAccess {
  Extent extent;
  bool reads = false;
  bool writes = false;
};

using Operation = std::variant<Launch, HostAccess, Forget>;

/// The head as a state machine: operations and events go in, chores and commands come out. It has no clock, so
/// callers pass the time. Operations take effect in order. Not thread-safe.
class Engine {
 public:
  /// `devices` are the selected ones, best first.
  Engine(const std::vector<Device>& devices, EngineOptions options);

  /// Memory that clsel has `allocated` may be pinned now, so the program must leave it alone until `quiet`.
  void add_buffer(BufferRef buffer, std::uint64_t alignment, bool allocated);
  /// The kernel can be launched once it is no longer pending.
  KernelState& add_kernel(KernelId id, KernelSource source, KernelHistory history);
  KernelState& kernel(KernelId id) { return kernels_.at(id); }

  /// A launch must have been through its kernel's `prepare`. The operation is over once `completed` reaches the
  /// number that this returns.
  std::uint64_t submit(Operation operation, double now);
  void handle(DeviceId device, Event event, double now);
  std::vector<Chore> take_chores() { return std::exchange(roster_.chores, {}); }
  std::vector<Order> take_orders() { return std::exchange(roster_.outbox, {}); }

  /// The short path. If the launch belongs on one local device that holds its inputs, and nothing else is under way,
  /// the caller may enqueue the returned command there itself. It then calls `took_short_path`, and
  /// `left_short_path` once the device has finished and before it submits anything.
  std::optional<std::pair<DeviceId, Run>> short_path(const Launch& launch);
  void took_short_path(DeviceId device, const Run& run, double now);
  void left_short_path(double now);

  /// Ends the run: no further command is made, and queued operations are dropped.
  void abort(const Error& error);
  const std::optional<Error>& failure() const { return failure_; }

  std::uint64_t completed() const { return completed_; }
  std::uint64_t submitted() const { return completed_ + queue_.size(); }
  /// Whether no worker is at an attempt.
  bool quiet() const { return roster_.quiet(); }
  /// Launches done, with the finished part of the current one.
  double progress() const;
  Summary summary() const;
  const std::vector<TraceEntry>& trace() const { return roster_.trace; }

  /// What a policy would be told of a device, for a prepared launch that started now.
  Candidate describe(const Launch& launch, DeviceId device) const;

 private:
  void dispatch(DeviceId device, Event event, double now);
  void mark_failed(DeviceId device, const std::string& error);
  void advance(double now);
  void pop();
  bool advance(const Launch& launch, double now);
  bool advance(const HostAccess& access, double now);
  bool advance(const Forget& forget, double now);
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

  EngineOptions options_;
  Roster roster_;
  Memories memories_{roster_};
  Placer placer_{options_, roster_, memories_};
  std::map<KernelId, KernelState> kernels_;
  std::deque<Operation> queue_;
  std::size_t reads_queued_ = 0;
  std::uint64_t completed_ = 0;
  std::optional<Placement> placement_;
  std::unique_ptr<LaunchRun> run_;
  double run_start_ = 0;
  std::size_t batch_launches_ = 0;  // At the front of the queue.
  DeviceId short_device_{};
  std::optional<double> busy_since_;
  bool all_predicted_ = true;
  std::optional<Error> failure_;
};

}  // namespace clsel
