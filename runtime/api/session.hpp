#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <map>

#include "api/aliases.hpp"
#include "api/buffer_versions.hpp"
#include "api/checker.hpp"
#include "api/cluster.hpp"
#include "api/inference.hpp"
#include "api/translator.hpp"
#include "engine/engine.hpp"
#include "model/blas.hpp"
#include "node/convoy.hpp"

namespace clsel {

/// The engine wired to real executors and a real clock. There is no head thread: whichever thread brings a task or an
/// event runs the engine. Any threads may wait, but only one at a time may make other calls. One session at a time on
/// a cluster.
///
/// Unless the options say `keep_going`, every call that waits or launches throws once work has failed, and only after
/// all devices have let go of the program's memory.
class Session {
 public:
  /// Called on any thread with the session's lock held, so it must not call the session.
  using Warn = std::function<void(const std::string&)>;

  Session(Cluster& cluster, std::vector<Device> devices, const EngineOptions& options, Warn warn = {});
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  /// Waits for what was submitted, and stores what was learned.
  ~Session();  // NOLINT(bugprone-exception-escape)

  /// Zeros that suit the devices as a buffer's memory. Any thread may call it.
  std::shared_ptr<std::byte> allocate(std::uint64_t bytes) const { return memory_.allocate(bytes); }
  /// The memory must outlive the buffer, unless it has an `owner`. It may overlap other buffers'. The
  /// alignment follows from `data`.
  BufferRef add_buffer(std::byte* data, std::uint64_t bytes, const std::shared_ptr<std::byte>& owner = nullptr,
                       BufferTraits traits = {});
  /// Zeros of which the head has no copy.
  BufferRef add_distributed(std::uint64_t bytes, Home home = Home::spread);
  /// Throws unless spread buffers of these sizes would fit.
  void require_room(const std::vector<std::uint64_t>& sizes);
  double capacity_bytes(DeviceId device) const { return engine_.homes().capacity_bytes(device); }
  /// Where host tasks find the buffer.
  std::byte* memory_of(BufferId buffer);
  /// Waits until the buffer is there, unless it is distributed. Null if its contents are lost.
  const std::byte* contents_of(BufferRef buffer);
  /// Changes whenever the contents may have.
  std::uint64_t version_of(BufferId buffer);
  /// Brings nothing back, and throws no failure. It waits only if the memory has no owner, and only for tasks that use
  /// it.
  void remove_buffer(BufferId buffer);

  /// Returns once the kernel is built.
  KernelId add_kernel(const KernelSource& source);
  /// Returns once one device has built the source as it is. Launches run whole there until the kernel is *promoted*:
  /// translated, outlined and built for all devices, in the background and only where that pays. Nothing is returned
  /// if `add_kernel` is as quick or is needed, or if the build fails.
  std::optional<KernelId> add_verbatim(const KernelSource& source, bool of_verbatim_program);
  /// Starts opening the best device, which would else wait for the first build.
  void open_best_device();
  /// The same source with copies of the files that it includes. Rejects one with a variable at program scope.
  KernelSource with_included_files(KernelSource source) { return translator_.with_included_files(std::move(source)); }
  /// Waits for its launches.
  void remove_kernel(KernelId kernel);
  KernelSignature signature(KernelId kernel);

  /// Throws what `launch` would, and returns the launch with its local size and inferred footprints.
  Launch prepare(Launch launch);
  /// These two return before the task is over.
  void launch(Launch launch, Submission submission = {});
  void run(HostTask task, Completion* completion = nullptr);
  /// Like `launch`, these three throw if work has failed.
  void run_function(HostTask task);
  void multiply(const Gemm& gemm, ElementType type);
  void solve(const Trsm& trsm, ElementType type);
  /// They copy the buffer's bytes from `first` on, a piece at a time, and wait for that.
  void read(BufferRef buffer, std::uint64_t first, std::span<std::byte> into);
  void write(BufferRef buffer, std::uint64_t first, std::span<const std::byte> from);
  /// After `wait`, the program may use the bytes until its next launch.
  void request(const HostAccess& access);
  /// For all that are not distributed.
  void request_all();

  /// Waits for everything so far. With `keep_going`, it throws the first failure that it has not thrown before, and
  /// that of any request.
  void wait();
  /// The same for at most so long, and it throws nothing. Returns how many tasks have not ended.
  std::size_t poll(double seconds);
  /// Like `wait`, but it throws only what concerns the requests.
  void wait_for_requests();
  /// The same, but it throws nothing. It also ends building in the background.
  void drain();
  /// Also stores what was learned, for a process that ends without destroying the session.
  void wind_down();
  void wait(const Completion& completion);
  /// The number of tasks that have ended, and a wait for it to pass `seen` or for `wake`.
  std::uint64_t tasks_ended();
  void wait_for_more(std::uint64_t seen);
  void wake();
  /// Somebody looks at completions without waiting for them.
  void hurry() { executor_->hurry(); }
  bool idle();

  /// Called about ten times a second, like `Warn`, with the number of launches done. May be empty.
  void on_progress(std::function<void(double)> listener);

  const std::vector<Device>& devices() const { return devices_; }
  Summary summary();
  /// Why work has failed; empty if none has.
  std::string failure();
  std::vector<TraceEntry> trace();

 private:
  using Lock = std::unique_lock<std::mutex>;
  struct Waiter {
    std::function<bool()> condition;
    std::condition_variable met;
    std::atomic<bool> called = false;
  };
  struct Buffer {
    BufferRef ref;
    std::byte* data = nullptr;
    bool owned = false;
    std::size_t handles = 1;
  };

  struct Promotion {
    enum class Stage : std::uint8_t { unwanted, under_way, ended };
    KernelSource source;
    std::shared_ptr<const Launch::Findings> findings;  // For the launches before it.
    Stage stage = Stage::unwanted;
    bool urgent = false;    // A launch cannot do without it.
    bool dropped = false;   // The kernel has been removed.
    bool in_force = false;  // Launches use `prepared`.
    std::optional<KernelId> prepared;
  };
  // The thread that promotes kernels, one at a time.
  struct Promoter {
    bool is_current() const { return id == std::this_thread::get_id(); }

    std::thread thread;
    std::atomic<std::thread::id> id;
    std::deque<std::shared_ptr<Promotion>> queue;
    bool may_build = true;
    bool building = false;
    bool ending = false;
  };

  // In session_kernels.cpp.
  const KernelState& build_first(Lock& lock, KernelId id, KernelSources sources, KernelHistory history,
                                 bool everywhere = false);
  KernelId build(KernelSources sources, std::optional<Reason> obstacle);
  std::vector<std::vector<std::string>> kernel_names_everywhere(KernelSource program);
  void remove_kernel(Lock& lock, KernelId kernel);
  void store_history(KernelId kernel);

  // In session_footprints.cpp.
  bool worth_inferring(const Launch& launch) const;
  void look_up_rows(Lock& lock, BufferArgument& argument, const NdRange& range, bool runs);
  double complete(Lock& lock, Launch& launch, bool runs);

  // In session_blas.cpp.
  KernelId blas_kernel(const KernelSource& source);

  // In session_promotions.cpp.
  bool has_peers() const;
  bool may_bypass_head(const HostTask& task) const;
  bool needs_promotion(const Launch& launch) const;
  bool would_notice(const Launch& launch, KernelId prepared);
  void choose_build(Lock& lock, Launch& launch);
  void start(const std::shared_ptr<Promotion>& promotion);
  void promote(Lock& lock, Promotion& promotion);
  void end_promoter(Lock& lock);

  static std::uint64_t new_id();
  void wind_down(Lock& lock);
  void rest(Lock& lock);
  HostTask with_addresses(HostTask task) const;
  void hand_back(const Extent& extent);
  void submit(Task task, Submission submission = {});
  void submit(std::vector<HostTask> tasks);
  void copy(BufferRef buffer, ByteRange bytes, bool writes, const std::function<void(std::byte*, ByteRange)>& move);
  void refuse_after_failure(Lock& lock);
  void hold_back(Lock& lock);
  bool has_room() const;
  void pump(bool caller_starts = false);
  void await(Lock& lock, std::function<bool()> condition);
  void await_quietly(Lock& lock, std::function<bool()> condition, bool polls = false,
                     std::optional<double> most_seconds = {});
  static void spin(Lock& lock, const Waiter& waiter, double seconds);
  void listen_to_ranks(Lock& lock, Waiter& waiter);
  void watch();
  void throw_failure(bool of_any_task);

  Cluster& cluster_;
  std::vector<Device> devices_;
  EngineOptions options_;
  Warn warn_;
  std::uint64_t id_;
  HostMemory memory_;
  Translator translator_;
  BufferVersions versions_;
  Inferences inferences_;
  Checker checker_{*this, options_.checking};
  bool notes_versions_ = devices_.size() > 1 || options_.chunks > 1 || options_.checking == Checking::full;
  std::map<std::array<std::uint64_t, 10>, std::shared_ptr<const LayerBounds>> row_bounds_;
  std::optional<node::Turnstile> turnstile_;

  std::mutex mutex_;
  Engine engine_;
  std::shared_ptr<Executor> executor_;
  std::vector<Order> orders_;
  std::vector<Event> events_;
  std::list<Waiter> waiters_;
  bool held_back_ = false;
  std::condition_variable has_room_;
  std::uint64_t wakes_ = 0;
  std::unordered_map<BufferId, Buffer> buffers_;
  Aliases aliases_;
  std::map<BufferId, RegionMap<bool>> open_writes_;  // What the program may write until its next launch.
  std::deque<Completion> requests_;
  std::map<KernelId, std::string> kernel_keys_;
  std::map<std::string, KernelId> blas_kernels_;
  std::set<std::string> stored_keys_;
  std::map<KernelId, std::shared_ptr<Promotion>> promotions_;  // Of the verbatim kernels.
  Promoter promoter_;
  std::optional<KernelId> opening_;
  std::string first_failure_;
  ErrorPtr unreported_;
  std::function<void(double)> on_progress_;
  bool closing_ = false;
  std::condition_variable closed_;
  std::thread watcher_;
};

}  // namespace clsel
