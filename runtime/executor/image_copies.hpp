#pragma once

#include "executor/device_buffers.hpp"
#include "opencl/events.hpp"

namespace clsel {

/// The copies on a device between a chunk's buffers and the images that its kernel sees.
class ImageCopies {
 public:
  ImageCopies(const BoundRun& run, const Views& views);

  bool empty() const { return loads_.empty(); }
  /// Before the kernel, and `after` those events of other queues.
  void load(const cl::Queue& queue, std::span<const cl_event> after = {}) const;
  /// After it. Returns the last copy, or null if the kernel writes no image.
  cl::Event store(const cl::Queue& queue) const;

 private:
  struct Box {
    cl_mem buffer;
    std::uint64_t offset;
    const cl::Image* image;
    Sizes origin;
    Sizes size;
    ByteRange bytes;  // The same pixels, from the image's start.
  };

  static void add(const BufferArgument& argument, const Region& bytes, Allocation& view, std::vector<Box>& boxes);

  std::vector<Box> loads_;
  std::vector<Box> stores_;
};

}  // namespace clsel
