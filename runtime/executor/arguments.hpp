#pragma once

#include "executor/device_buffers.hpp"
#include "opencl/programs.hpp"

namespace clsel {

/// The build that suits the chunk, which is made if it is new. `one_piece` says that the driver gets the whole launch.
KernelCode& code_for(DeviceKernel& kernel, const BoundRun& run, bool one_piece);

/// A build with the arguments of one chunk.
class BoundKernel {
 public:
  /// Sets all arguments but those of `set_first_groups`, and those of a task queue. `marks` may be null.
  BoundKernel(KernelCode& code, const KernelSource& source, const BoundRun& run, const Views& views, cl_mem marks);

  cl_kernel get() const { return code_.kernel.get(); }
  /// Before each box of work-groups.
  void set_first_groups(const Sizes& ids) const;

 private:
  void set_added(std::size_t number, cl_ulong value) const;

  KernelCode& code_;
  cl_uint first_added_ = 0;
  std::optional<std::size_t> first_groups_;  // Among the added numbers.
};

}  // namespace clsel
