#pragma once

#include <functional>
#include <memory>
#include <span>

#include "executor/host_memory.hpp"
#include "executor/in_flight_chunk.hpp"

namespace clsel {

/// Carries out builds and instructions on one device, in their order. For a device with memory of its own, the upload,
/// kernel and download of successive chunks overlap. The device is opened by the first build.
class Worker {
 public:
  struct Job {
    std::variant<const Instruction*, std::unique_ptr<Build>, DropKernel> work;
    Batch batch;           ///< An instruction's, which keeps it alive.
    bool streams = false;  ///< It goes into the device's queue behind others, and is waited for only when needed.
    bool awaited = false;  ///< That is at once.
    bool holds_up_a_send = false;
  };
  /// How an instruction has ended.
  struct Outcome {
    bool done = false;
    std::optional<Error> error;  ///< If it is neither done nor has an error, it was skipped.
    bool wrote_ram = false;
    Finished result;
  };
  /// They are called without any lock of the worker's, and one at a time.
  struct Listener {
    std::function<void(Built)> built;
    /// The next instructions have ended. Some were streamed if `stream_seconds` is not 0.
    std::function<void(std::span<Outcome>, double stream_seconds)> ended;
    /// Takes messages in while the worker waits for its next job. May be empty.
    std::function<void()> poll;
    std::function<bool()> expects_bytes;  ///< From another executor.
  };

  Worker(DeviceId id, DeviceFacts facts, HostMemory host, Listener listener);
  /// Finishes the jobs that it has. Threads that are stuck in the driver are left behind.
  ~Worker();

  /// With `quietly`, the caller promises to call `start_here`.
  void push(Job job, bool quietly = false);
  /// These two do on the caller's thread what would else wake the worker's: enqueue streamed jobs, and wait for them.
  /// A wait with a limit spins, so it is left to the worker's thread on a CPU.
  void start_here();
  void finish_here(std::optional<double> most_seconds);
  /// Someone waits for the streamed jobs so far.
  void hurry();
  /// They must end in time, but the device should not run dry for that.
  void keep_moving();

  /// Runs and Downloads that have not started are skipped. After a failure they all are, until this is called.
  void cancel();
  /// The same, and no further download begins. Returns the number of instructions, ended ones included, that may have
  /// begun theirs.
  std::size_t abandon();

 private:
  class Pipeline;
  std::unique_ptr<Pipeline> pipeline_;
};

/// Whether a thread of this process was left behind in a driver, whose exit code might then hang or crash.
bool any_worker_stuck();

}  // namespace clsel
