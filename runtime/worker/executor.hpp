#pragma once

#include <set>

#include "opencl/programs.hpp"
#include "protocol/messages.hpp"
#include "worker/device_buffers.hpp"

namespace clsel {

/// One open device. Its calls block. One thread at a time may run kernels, while others copy, build or forget.
class Executor {
 public:
  Executor(const DeviceFacts& facts, HostMemory& host, bool mirror);

  DeviceBuffers& buffers() { return buffers_; }

  KernelSignature build(const Build& command);
  void forget(KernelId kernel);

  struct KernelTime {
    double compile_seconds = 0;
    double run_seconds = 0;
  };
  /// Sets `started` once the kernel may have written something.
  KernelTime run(const Run& command, bool& started);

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
  void set_arguments(cl_kernel kernel, const Run& command, const std::string& name);

  cl::Context context_;
  cl::Queue queue_;
  cl::Queue short_queue_;
  ProgramCache programs_;
  DeviceBuffers buffers_;
  std::mutex mutex_;
  std::map<KernelId, std::unique_ptr<Kernel>> kernels_;
};

}  // namespace clsel
