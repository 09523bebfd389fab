#pragma once

#include "model/device.hpp"
#include "model/kernel.hpp"
#include "opencl/cl.hpp"

namespace clsel {

struct TaskBatch {
  cl_uint first = 0;  ///< The position of its first record.
  cl_uint count = 0;
  cl_ulong index = 0;  ///< The number of its first task.
};

/// The host's side of the queues in task_loop.cl, on one device.
class TaskQueue {
 public:
  /// The kernel's parameters that `run` sets. The first is a buffer.
  static constexpr cl_uint own_parameters = 5;

  TaskQueue(const cl::Context& context, const DeviceFacts& facts);
  TaskQueue(const TaskQueue&) = delete;
  TaskQueue& operator=(const TaskQueue&) = delete;
  ~TaskQueue();

  /// The source as it must be built for a form other than `faster`.
  KernelSource with_form(KernelSource source, QueueForm form) const;

  /// Returns when the tasks are done. The kernel's arguments other than the own ones, which start at `position`,
  /// must be set. A kernel that is still running gets the batch, and then this returns true. So call `stop` first if
  /// the kernel, an argument or any input but the records has changed.
  bool run(cl_kernel kernel, cl_uint position, const TaskShape& shape, TaskBatch batch);
  /// Ends a kernel that waits for a batch.
  void stop();

 private:
  void start(cl_kernel kernel, cl_uint position, const TaskShape& shape, TaskBatch batch);
  void write(std::size_t offset, std::size_t bytes, const void* from) const;
  bool await(TaskBatch batch);

  bool is_cpu_;
  std::size_t compute_units_;
  cl::Queue kernels_;
  cl::Queue copies_;
  cl::Owned<cl_mem> queues_;
  cl_uint current_;
  cl::Owned<cl_event> running_;
};

struct RefillProbe {
  bool works = false;
  double batches_seconds = 0;  ///< For one small batch, like the next.
  double refilled_seconds = 0;
};

/// Finds out whether a running kernel sees what the host writes, and the host what the kernel writes. OpenCL promises
/// neither.
RefillProbe probe_refilling(const cl::Context& context, const DeviceFacts& facts);

}  // namespace clsel
