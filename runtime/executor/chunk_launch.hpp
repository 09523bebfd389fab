#pragma once

// From a chunk to OpenCL's terms: which build of the kernel, which arguments, which NDRanges.

#include "executor/arguments.hpp"
#include "executor/image_copies.hpp"

namespace clsel {

struct NdBox {
  Sizes offset;
  Sizes global;
  Sizes local;
  Sizes first_groups;
};

using NdBoxes = boost::container::small_vector<NdBox, 1>;

class ChunkLaunch {
 public:
  /// Makes the build that the chunk needs, if that is new, and sets its arguments.
  ChunkLaunch(DeviceKernel& kernel, const BoundRun& run, const Views& views, cl_mem marks = nullptr);

  cl_kernel code() const { return kernel_.get(); }
  /// Where the local size does not divide the global one, which the kernel then cannot tell, the rest forms boxes
  /// with smaller work-groups.
  const NdBoxes& boxes() const { return boxes_; }
  /// They must be loaded before the first box, and stored after the last.
  const ImageCopies& images() const { return images_; }
  void enqueue(const cl::Queue& queue, const NdBox& box, cl_event* event = nullptr,
               std::span<const cl_event> after = {}) const;

 private:
  NdBoxes boxes_;
  std::uint32_t dimensions_;
  bool one_piece_;
  bool driver_picks_local_;
  const DeviceKernel& built_;
  BoundKernel kernel_;
  ImageCopies images_;
};

}  // namespace clsel
