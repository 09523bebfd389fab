#pragma once

#include "executor/device_buffers.hpp"
#include "opencl/programs.hpp"
#include "opencl/task_queue.hpp"

namespace clsel {

/// Runs chunks of tasks on one device, and knows when a kernel that is still running may take the next.
class TaskRunner {
 public:
  TaskRunner(const cl::Context& context, DeviceFacts facts) : context_(context), facts_(std::move(facts)) {}

  /// The source in the form that this device will use. It may probe the device.
  KernelSource with_form(const KernelSource& source);
  /// Returns when the tasks are done, and says whether a running kernel took them.
  bool run(DeviceKernel& kernel, const BoundRun& run, const Views& views);
  /// Call before any other use of the device's kernels or allocations.
  void stop();

 private:
  bool continues(const BoundRun& run, const Views& views) const;

  const cl::Context& context_;
  DeviceFacts facts_;
  std::optional<RefillProbe> probe_;
  std::optional<TaskQueue> queue_;
  std::uint64_t stream_ = 0;
  std::vector<std::pair<cl_mem, ByteRange>> windows_;
};

}  // namespace clsel
