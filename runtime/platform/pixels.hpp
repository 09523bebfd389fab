#pragma once

// The bytes of a pixel in each of OpenCL's formats.

#include <string>

#include "platform/objects.hpp"

namespace clsel::icd {

/// 0 for a format that OpenCL 1.2 does not have.
std::size_t pixel_bytes(cl_image_format format);

/// What clEnqueueFillImage stores for a colour of four floats or integers.
std::string pixel_of(cl_image_format format, const void* colour);

}  // namespace clsel::icd
