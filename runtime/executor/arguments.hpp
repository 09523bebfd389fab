#pragma once

#include "executor/device_buffers.hpp"
#include "opencl/programs.hpp"

namespace clsel {

/// Whether the chunk needs the variant of the kernel that moves its pointers.
bool needs_shifts(const DeviceKernel& kernel, const BoundRun& run);

/// Sets the launch's arguments, and for that variant the shifts from `first_shift` on. Returns the position after the
/// last one.
cl_uint set_arguments(cl_kernel kernel, const std::string& name, const BoundRun& run, const Views& views,
                      std::optional<cl_uint> first_shift);

}  // namespace clsel
