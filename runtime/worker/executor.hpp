#pragma once

#include <set>

#include "opencl/copier.hpp"
#include "opencl/programs.hpp"
#include "protocol/messages.hpp"
#include "worker/device_buffers.hpp"
#include "worker/task_runner.hpp"

namespace clsel {

/// One open device. Its calls block. One thread at a time may run kernels, while one uploads and one downloads.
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

  /// The three steps of a Run.
  Views upload(const Run& command);
  struct KernelTime {
    double compile_seconds = 0;
    double run_seconds = 0;
    bool refilled = false;
  };
  /// Sets `started` once the kernel may have written something.
  KernelTime run(const Run& command, const Views& views, bool& started);
  /// Returns the partials.
  std::vector<std::string> download(const Run& command, const Views& views);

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
  Copy copy_of(const Extent& extent, const Allocation& allocation);
  std::vector<Copy> copies_of(const std::vector<Extent>& extents, const Run& command, const Views& views);

  HostMemory& host_;
  cl::Context context_;
  cl::Queue queue_;
  cl::Queue short_queue_;
  std::uint64_t in_place_alignment_;
  bool always_in_place_;
  ProgramCache programs_;
  DeviceBuffers buffers_;
  Copier copier_;
  TaskRunner tasks_;
  std::map<BufferId, std::span<std::byte>> pinned_;
  std::mutex mutex_;
  std::map<KernelId, std::unique_ptr<Kernel>> kernels_;
};

}  // namespace clsel
