#pragma once

#include <atomic>
#include <deque>
#include <unordered_set>

#include "engine/launch_run.hpp"
#include "engine/plan_cache.hpp"
#include "recovery/failed_regions.hpp"
#include "recovery/journal.hpp"
#include "recovery/watchdog.hpp"
#include "schedule/chunk_times.hpp"
#include "schedule/placer.hpp"

namespace clsel {

/// How a task has ended. Any thread may read the rest once it has seen `done`.
struct Completion {
  std::atomic<bool> done = false;
  ErrorPtr error;
  double time = 0;
  double compile_seconds = 0;  ///< How long a launch is known to have waited for drivers' compilers.
};

struct Submission {
  Completion* completion = nullptr;  ///< Must live until it is done.
  bool prompt = false;               ///< The time of a launch's end matters, so it is reported at once.
  double analysis_seconds = 0;       ///< What it took to infer a launch's footprints.
};

struct BufferTraits {
  std::uint64_t alignment = 4096;  ///< Of its address in the head's memory.
  bool pinned = false;             ///< It is pinned at once, so the program must leave it alone until `idle`.
  bool blank = false;              ///< It holds zeros, and the program announces every write.
};

/// A command for an executor.
struct Order {
  ExecutorId executor{};
  Command command;
};

/// Something that the user should hear of at once.
struct Notice {
  DeviceId device{};
  std::string text;  ///< Follows the device's name.
};

/// The head as a state machine: tasks and events go in, commands come out. It has no clock, so callers pass the time.
/// Not thread-safe.
///
/// Tasks are planned in their order, as if all earlier ones had ended, and up to a window ahead of what really has.
/// Executors run the instructions in any order that their bytes allow, so tasks end in any order too.
class Engine {
 public:
  /// `devices` are the selected ones, best first. Batches count up from `first_batch`.
  Engine(const std::vector<Device>& devices, const EngineOptions& options, BatchId first_batch = 1);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  /// Throws if a distributed one does not fit. Such a buffer must be blank.
  void add_buffer(BufferRef buffer, BufferTraits traits);
  /// The program's memory must never show a replay of the buffer.
  void shield(BufferId buffer) { shielded_.insert(buffer); }
  /// The kernel can be launched once it is no longer pending. It is built `everywhere`, or at first where that pays.
  KernelState& add_kernel(KernelId id, KernelSources sources, KernelHistory history, bool everywhere = false);
  KernelState& kernel(KernelId id) { return kernels_.at(id).state; }
  /// Whether all its launches have ended.
  bool idle(KernelId id) const { return tasks_.empty() || kernels_.at(id).last_launch < tasks_.front().ticket; }
  /// It must be idle. It lives on for as long as a replay may need it.
  void remove_kernel(KernelId id);

  /// A launch must have been prepared by its kernel. A buffer ends with its Release.
  void submit(Task task, Submission submission, double now);
  void handle(ExecutorId executor, Event event, double now);
  /// No executor of the rank will ever answer again.
  void lose(std::int32_t rank, const std::string& reason, double now);
  /// Looks for devices that hang. Call it every `period_seconds` while the engine is not idle.
  void tick(double now, double period_seconds);
  /// Ends the executors. The engine must be idle.
  void close();

  /// Swaps the commands to send with `orders`, which must be empty.
  void take_orders(std::vector<Order>& orders);
  std::vector<Notice> take_notices() { return std::exchange(notices_, {}); }

  /// Gets what kernels have printed in other processes, before their launches end.
  std::function<void(std::string_view)> on_printed;

  /// What has ended the run. Every later task but a Release fails with it. With `keep_going`, a failed task does not.
  const ErrorPtr& failure() const { return failure_; }
  /// The first failure of a task since the last call.
  ErrorPtr take_task_failure() { return std::exchange(task_failure_, nullptr); }

  /// Whether all tasks have ended, and no executor touches the program's memory.
  bool idle() const { return tasks_.empty() && open_batches_ == 0 && phase_ == Phase::running; }
  std::size_t unfinished() const { return tasks_.size(); }
  /// How many are of use. Those beyond the window of planned ones tell where data should lie, if there is a choice.
  std::size_t most_unfinished() const;
  std::uint64_t tasks_ended() const { return tasks_ended_; }
  /// The time in which there were tasks.
  double worked_seconds() const { return worked_seconds_; }
  /// Whether executors other than the head's have batches.
  bool awaits_others() const;
  /// Whether a task waits for work that is under way.
  bool blocked() const { return planned_ < tasks_.size(); }
  /// Launches done, with the finished part of the current one.
  double progress() const;
  Summary summary() const;
  const std::vector<TraceEntry>& trace() const { return trace_; }
  const DeviceTable& devices() const { return devices_; }
  const Homes& homes() const { return homes_; }
  CostModel& costs() { return costs_; }

  /// Why a launch that has its footprints can run nowhere.
  std::optional<Error> misfit(const Launch& launch) const;
  /// The most time that exact footprints could save a launch, over footprints that take in its whole buffers.
  double worth_of_footprints(const Launch& launch);
  /// What a policy would be told of a device, for a prepared launch that started now. Throws if it does not fit.
  Candidate describe(const Launch& launch, DeviceId device) const;

 private:
  struct Kernel {
    KernelState state;
    KernelSummary* tally = nullptr;
    Ticket last_launch = 0;
    std::uint64_t unplanned = 0;
    double longest_seconds = 0;  // For which an overdue device turned out to be at work on it.
  };
  // What a launch needs beyond its plan, if it is timed.
  struct Timed {
    Timed(const Launch& launch, const Placement& placement, const CostModel& costs, double now)
        : times(launch, placement, costs), start(now) {}

    ChunkTimes times;
    std::optional<LaunchRun> run;
    double start = 0;
  };
  struct TaskState {
    Ticket ticket = 0;
    Task task;
    Submission submission;
    Kernel* kernel = nullptr;
    bool replay = false;  // The program has seen it end before.
    bool logged = false;
    bool planned = false;
    bool finished = false;
    bool failed = false;
    std::uint32_t open_batches = 0;
    double planned_at = 0;
    std::shared_ptr<const Placement> placement;
    std::unique_ptr<Timed> timed;
    std::vector<Chunk> done;  // Beside those of its batches.
    std::vector<Deposit> deposits;
    std::vector<SnapshotPtr> saves_after;

    const Launch& launch() const { return *std::get<LaunchPtr>(task); }
  };
  struct InFlight {
    BatchId id = 0;
    TaskState* task = nullptr;  // Null for the engine's own.
    std::shared_ptr<const Plan> plan;
    MemoryTable::UndoLog undo;
    Journal::Guard guard;
    std::size_t parts_left = 0;
    bool host_work_done = false;
    bool timed = false;
    bool for_checkpoint = false;
    bool saves = false;
    double sent = 0;
    boost::container::small_vector<bool, 8> runs_finished;
    std::unique_ptr<LaunchRun::Request> request;  // Null for a launch that was planned at once.
  };
  struct ExecutorState {
    bool opened = false;
    std::size_t open_batches = 0;
    std::size_t open_order = SIZE_MAX;  // Its Batches among the orders, if nothing has followed them.
  };
  // The untimed runs that have ended since a device last told of its stream.
  struct Streamed {
    double predicted_seconds = 0;
    double since = 0;  // When they began at the earliest.
  };
  // A device that was overdue, and has not answered since.
  struct Suspect {
    DeviceId device{};
    KernelId kernel{};
    Ticket first = 0;  // The tasks that it may be at.
    Ticket last = 0;
    double silent_since = 0;
    double busy_before = 0;
    std::optional<double> redo_seconds;
    bool writes_head = false;
    bool hung = false;
  };
  enum class Phase : std::uint8_t { running, halting, rewinding };

  // In engine.cpp: tasks come and go.
  template <class Change>
  void step(double now, Change&& change);
  void advance();
  void retire();
  void finish(TaskState& task, ErrorPtr error = nullptr);
  void count_launch(TaskState& task);
  void drop_released_kernels();

  // In planning.cpp. Those with a result return false while they wait.
  bool plan(TaskState& task);
  bool plan_launch(TaskState& task);
  bool repeat(TaskState& task, PlanCache::Entry& entry);
  void plan_at_once(TaskState& task);
  bool hand_out(TaskState& task);
  bool refuse(TaskState& task, ErrorPtr error);
  void plan_host_work(TaskState& task);
  void plan_release(TaskState& task, BufferRef buffer);
  void plan_deposits(TaskState& task);
  bool drained();
  bool make_room(const TaskState& task);
  bool checkpoint();
  bool begin(TaskState& task, bool remote);
  std::vector<Extent> wanted_after(const Launch& launch) const;
  std::vector<Chunk> finished_chunks(const TaskState& task) const;

  // In distributed.cpp: buffers of which the head has no copy. Those with a result return false while they wait.
  void note_guests(const TaskState* task, const Plan& plan);
  bool send_guests_home();
  void discard_guests();
  std::vector<ExecutorId> keepers_for(ExecutorId executor) const;
  bool replay_lacks_room() const;
  bool store_pieces();
  void drop_useless_pieces();
  void clear_distributed();
  bool load_pieces();

  // In batches.cpp: instructions go out, and reports come in.
  BatchBuilder builder() { return {devices_, table_, through_head_}; }
  bool reachable(ExecutorId executor) const;
  void send(ExecutorId executor, Command command);
  void send(ExecutorId executor, Batch batch);
  InFlight& issue(TaskState* task, std::shared_ptr<const Plan> plan, MemoryTable::UndoLog undo, const Batch& terms,
                  bool complete = false);
  InFlight& issue(TaskState* task, BatchBuilder& built);
  double predicted_seconds(const TaskState& task, const Run& run) const;
  bool note_copies(const Plan& plan);
  void save(TaskState* task, const std::vector<SnapshotPtr>& snapshots);
  InFlight* find(BatchId batch);
  void read(ExecutorId executor, Report report);
  void end_streamed_runs(InFlight& flight, ExecutorId executor);
  void end_run(InFlight& flight, Finished result);
  void end_batch(InFlight& flight);
  void count_chunk(const TaskState& task, const Journal::Guard& guard, DeviceId device, Chunk chunk);

  // In faults.cpp: noticing them.
  void mark_failed(DeviceId device, const std::string& error);
  void abort(const Error& error);
  void handle_failure(const Failed& failed);
  void lose(ExecutorId executor, const std::string& reason);
  void watch(DeviceId device);
  double expected_seconds(DeviceId device, const InFlight& flight, DeviceId substitute) const;
  std::optional<DeviceId> substitute_for(DeviceId device, const InFlight* flight) const;
  void suspend(DeviceId device, const InFlight* flight, double silent_seconds);
  void judge_suspects();
  void wake(DeviceId device);
  bool held_back(const TaskState& task) const;

  // In recovery.cpp: getting over them.
  void halt();
  void recover();
  std::vector<bool> logged_tasks_finished() const;
  std::vector<BufferRef> roll_back(std::vector<SnapshotPtr>& to_take);
  void roll_forward();
  void keep_finished_runs(InFlight& flight, std::vector<Extent>& redone);
  void reset(TaskState& task);

  EngineOptions options_;
  DeviceTable devices_;
  MemoryTable table_{devices_};
  Allocations allocations_{devices_};
  Homes homes_{devices_, 2 * options_.piece_bytes};
  CostModel costs_{options_, devices_, table_, allocations_};
  Placer placer_{options_, devices_, allocations_, homes_, costs_};
  PlanCache plans_{table_};
  double now_ = 0;
  double worked_seconds_ = 0;  // The summary's time, with that of the tasks under way.
  Journal journal_{devices_, table_, costs_, options_, worked_seconds_};
  Watchdog watchdog_{devices_};
  FailedRegions failed_regions_;

  std::unordered_map<BufferId, BufferRef> buffers_;
  std::unordered_set<BufferId> shielded_;
  std::unordered_set<BufferId> relocated_;
  std::unordered_map<KernelId, Kernel> kernels_;
  std::vector<KernelId> released_kernels_;
  std::vector<double> check_credits_;

  std::deque<TaskState> tasks_;  // From the first that has not ended.
  std::size_t planned_ = 0;      // At their front.
  Ticket last_ticket_ = 0;
  Ticket last_printing_ = 0;
  std::uint64_t tasks_ended_ = 0;
  bool window_full_ = false;
  bool last_was_remote_ = false;  // The last batch went to other executors, and nobody waits for it.
  bool must_drain_ = false;       // Nothing is planned until all batches have ended.
  std::optional<double> checkpoint_start_;
  std::vector<std::pair<ExecutorId, Extent>> leaving_;  // Guests that have been sent home, and are not discarded yet.
  bool must_clear_ = false;                             // Distributed buffers return to the checkpoint.
  std::vector<Pieces::Current> to_load_;

  std::deque<InFlight> in_flight_;  // From the first of a task that has not been retired.
  BatchId first_in_flight_;
  std::size_t open_batches_ = 0;
  std::vector<ExecutorState> executors_;
  std::vector<Order> orders_;
  std::vector<Build> builds_;
  std::vector<Streamed> streamed_;  // For each device.
  bool through_head_ = false;

  Phase phase_ = Phase::running;
  BatchId halt_ = 0;
  std::set<ExecutorId> halting_;
  bool halt_again_ = false;
  std::vector<std::pair<ExecutorId, Spoiled>> spoiled_;
  std::set<MemoryId> lost_memories_;
  std::vector<Suspect> suspects_;
  std::set<std::pair<DeviceId, BatchId>> warned_;

  ErrorPtr failure_;
  ErrorPtr task_failure_;
  std::vector<Notice> notices_;
  Summary summary_;
  std::vector<TraceEntry> trace_;
  std::optional<double> busy_since_;
  double last_end_ = 0;
  double all_busy_seconds_ = 0;
  bool all_predicted_ = true;
};

template <class Change>
void Engine::step(double now, Change&& change) {
  now_ = now;
  worked_seconds_ = summary_.seconds + now - busy_since_.value_or(now);
  change();
  advance();
}

}  // namespace clsel
