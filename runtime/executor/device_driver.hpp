#pragma once

#include <atomic>
#include <set>

#include "executor/blas.hpp"
#include "executor/bound_run.hpp"
#include "executor/chunk_launch.hpp"
#include "executor/in_flight_chunk.hpp"
#include "executor/private_copies.hpp"
#include "executor/task_runner.hpp"
#include "opencl/copier.hpp"
#include "opencl/programs.hpp"

namespace clsel {

/// One open device. One thread at a time may run kernels, while one uploads, one downloads and one builds.
class DeviceDriver {
 public:
  DeviceDriver(const DeviceFacts& facts, HostMemory& host);

  /// 0 when the device cannot work in host memory.
  std::uint64_t in_place_alignment() const { return in_place_alignment_; }

  KernelSignature build(const Build& command);
  void forget(KernelId kernel);

  /// The device must be idle.
  void pin(BufferRef buffer);
  bool eviction_needs_idle(BufferId buffer) const { return pinned_.contains(buffer) || has_tasks_; }
  void evict(BufferId buffer);

  void download(const Download& command);

  /// The three steps of a Run. On a GPU with a clock of its own, each may leave its commands under way in the flight,
  /// so that the device has the next ones before it is done. A CPU may leave its kernel. The caller must see the
  /// kernels end before it downloads.
  void upload(const BoundRun& command, InFlightChunk& flight);
  void run(const BoundRun& command, InFlightChunk& flight);
  void download(const BoundRun& command, InFlightChunk& flight);

  /// Starts a Run without downloads behind the last such, and returns at once. The device must have no other.
  void enqueue(const BoundRun& command);
  /// Starts the same once more, without setting its arguments. No other call but `mark` may have come between.
  void enqueue_again();
  bool can_enqueue_again() const { return last_streamed_.has_value(); }
  /// An event that ends after those.
  cl::Event mark();
  /// Waits for everything from `enqueue`.
  void finish() { short_queue_.finish(); }

 private:
  struct Kernel {
    Kernel(ProgramCache& programs, const KernelSource& source) : code(programs, source) {}
    DeviceKernel code;
    const char* watched_name = nullptr;
    std::set<std::tuple<cl_kernel, Sizes, bool, bool>> shapes_run;
  };

  Kernel& begin_with(KernelId id);
  void settle();
  bool may_leave(const BoundRun& command) const;
  void run_chunk(const BoundRun& command, InFlightChunk& flight);
  void run_builtin(const BoundRun& command, InFlightChunk& flight);
  cl::Event enqueue_builtin(const BoundRun& command, const Views& views, const cl::Queue& queue) const;
  cl::Events enqueue(const ChunkLaunch& launch, InFlightChunk& flight);
  void add_copies(const Extent& extent, const Allocation& allocation, std::vector<Copy>& copies);
  std::vector<Copy> copies_of(const std::vector<Extent>& extents, const BoundRun& command, const Views& views);

  HostMemory& host_;
  cl::Context context_;
  // Chunks take turns, so that one fills the compute units that the previous one's tail leaves idle.
  std::array<cl::Queue, 2> queues_;
  cl::Queue short_queue_;
  std::uint64_t in_place_alignment_;
  ProgramCache programs_;
  DeviceBuffers buffers_;
  Copier copier_;
  PrivateCopies private_copies_;
  TaskRunner tasks_;
  BlasRunner blas_;
  std::map<BufferId, std::span<std::byte>> pinned_;
  bool is_cpu_;
  bool starts_unflushed_;  // Its driver starts commands as they are enqueued, and a flush only takes time.
  std::atomic<bool> has_clock_ = false;
  std::atomic<bool> has_tasks_ = false;
  std::size_t turn_ = 0;
  Ticket last_task_ = 0;
  bool in_long_launch_ = false;      // Of a CPU.
  std::array<cl::Event, 2> fences_;  // What a queue's next kernel waits for: the other's last of an earlier task.
  std::optional<ChunkLaunch> last_streamed_;
  cl::Event last_upload_;
  std::array<cl::Event, 2> last_kernels_;
  std::mutex mutex_;
  std::map<KernelId, std::unique_ptr<Kernel>> kernels_;
};

}  // namespace clsel
