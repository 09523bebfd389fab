#pragma once

#include <atomic>
#include <set>

#include "opencl/copier.hpp"
#include "opencl/programs.hpp"
#include "protocol/messages.hpp"
#include "worker/chunk_launch.hpp"
#include "worker/flight.hpp"
#include "worker/task_runner.hpp"

namespace clsel {

/// One open device. One thread at a time may run kernels, while one uploads and one downloads.
class Executor {
 public:
  /// With `mirror`, nobody but this device uses the host memory, so it always works there if it can.
  Executor(const DeviceFacts& facts, HostMemory& host, bool mirror);

  /// 0 when the device cannot work in host memory.
  std::uint64_t in_place_alignment() const { return in_place_alignment_; }

  KernelSignature build(const Build& command);
  void forget(KernelId kernel);

  /// These two need the device to be idle.
  void pin(BufferRef buffer);
  void evict(BufferId buffer);

  void load(const Load& command);
  void fetch(const Extent& extent);

  /// The three steps of a Run. On a GPU with a clock of its own, each may leave its commands under way in the flight,
  /// so that the device has the next ones before it is done. The caller must see the kernels end before it downloads.
  void upload(const Run& command, Flight& flight);
  void run(const Run& command, Flight& flight);
  void download(const Run& command, Flight& flight);
  /// For the thread that runs kernels: waits for the uploads and kernels of all Runs that it has seen.
  void settle();

  /// Starts a whole launch and returns at once.
  void enqueue(const Run& command);
  /// Waits for everything from `enqueue`.
  void finish() { short_queue_.finish(); }

 private:
  struct Kernel {
    Kernel(ProgramCache& programs, const KernelSource& source) : code(programs, source) {}
    DeviceKernel code;
    std::set<std::tuple<cl_kernel, Sizes, bool, bool>> shapes_run;
  };

  Kernel& find(KernelId kernel);
  bool may_leave(const Run& command) const;
  void run_chunk(const Run& command, Flight& flight);
  cl::Events enqueue(const ChunkLaunch& launch, const cl::Queue& queue, Flight& flight) const;
  Copy copy_of(const Extent& extent, const Allocation& allocation);
  std::vector<Copy> copies_of(const std::vector<Extent>& extents, const Run& command, const Views& views);

  HostMemory& host_;
  cl::Context context_;
  // Chunks take turns, so that one fills the compute units that the previous one's tail leaves idle.
  std::array<cl::Queue, 2> queues_;
  cl::Queue short_queue_;
  std::uint64_t in_place_alignment_;
  bool always_in_place_;
  ProgramCache programs_;
  DeviceBuffers buffers_;
  Copier copier_;
  TaskRunner tasks_;
  std::map<BufferId, std::span<std::byte>> pinned_;
  bool is_cpu_;
  std::atomic<bool> has_clock_ = false;
  std::size_t turn_ = 0;
  cl::Event last_upload_;
  std::array<cl::Event, 2> last_kernels_;
  std::mutex mutex_;
  std::map<KernelId, std::unique_ptr<Kernel>> kernels_;
};

}  // namespace clsel
