#pragma once

// Images and samplers on a real device.

#include "model/image.hpp"
#include "opencl/cl.hpp"

namespace clsel::cl {

/// For every type of image and every access by kernels, in ascending order.
std::vector<ImageFormat> image_formats(const Context& context);

class Image {
 public:
  Image(cl_context context, const ImageShape& shape);
  cl_mem get() const { return image_.get(); }
  /// Null unless its type of image lies in a buffer.
  cl_mem storage() const { return storage_.get(); }

 private:
  Owned<cl_mem> storage_;
  Owned<cl_mem> image_;
};

Owned<cl_sampler> create_sampler(cl_context context, SamplerModes modes);

}  // namespace clsel::cl
