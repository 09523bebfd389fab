#pragma once

#include <functional>
#include <memory>

#include "protocol/messages.hpp"
#include "worker/host_memory.hpp"

namespace clsel {

/// Carries out commands on one device, and reports events in their order, on a thread of its own.
class Worker {
 public:
  virtual ~Worker() = default;
  virtual void send(Command command) = 0;
};

/// A worker on threads of this process. For a device with memory of its own, the upload, kernel and download of
/// successive chunks overlap. The device is opened by the first command.
class ThreadWorker final : public Worker {
 public:
  /// With `mirror`, the host memory is the worker's alone and forgets a buffer when the worker does.
  ThreadWorker(DeviceFacts facts, HostMemory host, bool mirror, std::function<void(Event)> report);
  /// Finishes the commands that it has. Threads that are stuck in the driver are left behind.
  ~ThreadWorker() override;

  void send(Command command) override;

  /// The short path, on the caller's thread: start a whole launch of a built kernel that needs no transfer, and
  /// wait for all such. The worker must have no Run or Fetch meanwhile.
  void enqueue(const Run& run);
  void finish();

 private:
  class Pipeline;
  std::unique_ptr<Pipeline> pipeline_;
};

/// Whether a thread of this process was left behind in a driver, whose exit code might then hang or crash.
bool any_worker_stuck();

}  // namespace clsel
