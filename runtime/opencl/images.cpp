#include "opencl/images.hpp"

#include <algorithm>

namespace clsel::cl {

std::vector<ImageFormat> image_formats(const Context& context) {
  const auto ask = api(context.get()).clGetSupportedImageFormats;
  std::vector<ImageFormat> all;
  for (const cl_mem_flags access :
       {CL_MEM_READ_WRITE, CL_MEM_WRITE_ONLY, CL_MEM_READ_ONLY, CL_MEM_KERNEL_READ_AND_WRITE}) {
    for (cl_mem_object_type type = CL_MEM_OBJECT_IMAGE2D; type <= CL_MEM_OBJECT_IMAGE1D_BUFFER; ++type) {
      cl_uint count = 0;
      if (ask(context.get(), access, type, 0, nullptr, &count) != CL_SUCCESS || count == 0) continue;
      std::vector<cl_image_format> formats(count);
      check(ask(context.get(), access, type, count, formats.data(), nullptr), "clGetSupportedImageFormats");
      for (const auto [order, channel_type] : formats) all.push_back({access, type, order, channel_type});
    }
  }
  std::ranges::sort(all);
  return all;
}

Image::Image(cl_context context, const ImageShape& shape) {
  const cl_mem_object_type type = shape.format.type;
  cl_int status = CL_SUCCESS;
  cl_image_desc description{.image_type = type, .image_width = shape.size[0]};
  (type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? description.image_array_size : description.image_height) = shape.size[1];
  (type == CL_MEM_OBJECT_IMAGE2D_ARRAY ? description.image_array_size : description.image_depth) = shape.size[2];
  if (type == CL_MEM_OBJECT_IMAGE1D_BUFFER) {
    storage_.reset(api(context).clCreateBuffer(context, CL_MEM_READ_WRITE, shape.bytes(), nullptr, &status));
    check(status, "clCreateBuffer");
    description.buffer = storage_.get();
  }
  const cl_image_format format{shape.format.channel_order, shape.format.channel_type};
  image_.reset(api(context).clCreateImage(context, shape.format.access, &format, &description, nullptr, &status));
  check(status, "clCreateImage");
}

Owned<cl_sampler> create_sampler(cl_context context, SamplerModes modes) {
  cl_int status = CL_SUCCESS;
  Owned<cl_sampler> sampler(
      api(context).clCreateSampler(context, modes.normalized, modes.addressing, modes.filter, &status));
  check(status, "clCreateSampler");
  return sampler;
}

}  // namespace clsel::cl
