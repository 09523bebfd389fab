#pragma once

#include <functional>
#include <memory>

#include "protocol/messages.hpp"
#include "worker/host_memory.hpp"

namespace clsel {

/// Carries out commands on one device, on threads of its own. For a device with memory of its own, the upload,
/// kernel and download of successive chunks overlap. The device is opened by the first command.
class Worker {
 public:
  /// `report` is called on a thread of the worker, in the order of the commands. With `mirror`, the host memory is
  /// the worker's alone and forgets a buffer when the worker does.
  Worker(DeviceFacts facts, HostMemory& host, bool mirror, std::function<void(Event)> report);
  /// Finishes the commands that it has.
  ~Worker();

  void send(Command command);

  /// The short path, on the caller's thread: start a whole launch of a built kernel that needs no transfer, and
  /// wait for all such. The worker must have no Run or Fetch meanwhile.
  void enqueue(const Run& run);
  void finish();

 private:
  class Pipeline;
  std::unique_ptr<Pipeline> pipeline_;
};

}  // namespace clsel
