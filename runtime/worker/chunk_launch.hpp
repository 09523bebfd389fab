#pragma once

// From a chunk to OpenCL's terms: which build of the kernel, which arguments, which NDRanges.

#include "opencl/programs.hpp"
#include "worker/device_buffers.hpp"

namespace clsel {

struct Box {
  Sizes offset;
  Sizes global;
  Sizes local;
};

class ChunkLaunch {
 public:
  /// Builds the variant that the chunk needs, if that is new, and sets its arguments.
  ChunkLaunch(DeviceKernel& kernel, const Run& run, const Views& views);

  cl_kernel code() const { return code_; }
  /// Where the local size does not divide the global one, which the kernel then cannot tell, the rest forms boxes
  /// with smaller work-groups.
  const std::vector<Box>& boxes() const { return boxes_; }
  void enqueue(const cl::Queue& queue, const Box& box, cl_event* event = nullptr, cl_event after = nullptr) const;

 private:
  std::vector<Box> boxes_;
  std::uint32_t dimensions_;
  bool driver_picks_local_;
  cl_kernel code_;
};

}  // namespace clsel
