#pragma once

#include <condition_variable>
#include <functional>
#include <map>

#include "api/cluster.hpp"
#include "api/head_chores.hpp"
#include "api/inference.hpp"
#include "engine/engine.hpp"
#include "node/convoy.hpp"
#include "worker/worker.hpp"

namespace clsel {

/// The engine wired to real workers and a real clock. There is no head thread: whichever thread brings an operation
/// or an event runs the engine. One caller at a time; one session at a time on a cluster.
///
/// Once work has failed, every call that waits or launches throws that failure, and only after all devices have
/// let go of the program's memory.
class Session {
 public:
  Session(Cluster& cluster, std::vector<Device> devices, EngineOptions options);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  /// Waits for what was submitted, and stores what was learned.
  ~Session();

  /// The memory must outlive the buffer. If clsel has `allocated` it for the program, it is pinned.
  BufferRef add_buffer(std::byte* data, std::uint64_t bytes, bool allocated = false);
  /// Waits for earlier launches, but brings nothing back. It does not throw their failure.
  void remove_buffer(BufferId buffer);

  /// Returns once the kernel is built.
  KernelId add_kernel(KernelSource source);
  void remove_kernel(KernelId kernel);
  KernelSignature signature(KernelId kernel);

  /// Throws what `launch` would, and returns the launch with its local size and inferred footprints.
  Launch prepare(Launch launch);
  /// Returns before the launch is over.
  void launch(Launch launch);
  void request(const HostAccess& access);
  /// Requests every buffer.
  void request_all();
  /// Waits for everything so far.
  void wait();
  /// Whether everything so far is over, or has been handed to a local driver.
  bool idle();

  /// Called about ten times a second while a call waits, with the number of launches done.
  std::function<void(double)> on_progress;
  /// Called once for each device that has failed, while a call waits.
  std::function<void(const DeviceSummary&)> on_failure;

  const std::vector<Device>& devices() const { return devices_; }
  Summary summary();
  /// Why the work failed; empty if it has not.
  std::string failure();
  std::vector<TraceEntry> trace();

 private:
  using Lock = std::unique_lock<std::mutex>;

  void handle(DeviceId device, Event event);
  void notice_losses();
  void wind_down(Lock& lock);
  bool worth_inferring(const Launch& launch) const;
  void complete(Lock& lock, Launch& launch);
  void pass_on_news();
  ThreadWorker& local_worker(DeviceId device);
  void submit(Operation operation);
  void send_orders();
  bool try_short_path(const Launch& launch);
  void leave_short_path();
  void settle(Lock& lock, std::uint64_t ticket);
  void await(Lock& lock, std::function<bool()> condition);
  void report_failures();
  void throw_failure() const;
  void forget(Lock& lock, const Forget& what);
  void store_history(KernelId kernel);

  Cluster& cluster_;
  std::vector<Device> devices_;
  EngineOptions options_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::function<bool()> awaited_;
  Engine engine_;
  HeadChores chores_;
  Inferences inferences_;
  std::map<BufferId, BufferRef> buffers_;
  std::map<KernelId, std::string> kernel_keys_;
  std::optional<DeviceId> short_device_;
  std::uint64_t short_launches_ = 0;
  std::size_t failures_reported_ = 0;
  std::optional<node::Turnstile> turnstile_;
  bool closing_ = false;
  std::vector<std::unique_ptr<Worker>> workers_;  // Null for other ranks' devices, and until first needed.
};

}  // namespace clsel
