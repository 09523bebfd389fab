#include "executor/arguments.hpp"

#include <algorithm>

namespace clsel {

// The first chunk could do without a shift, but one build should serve all.
bool needs_shifts(const DeviceKernel& kernel, const BoundRun& run) {
  const auto starts_within = [](const Argument& argument) {
    const auto* buffer = std::get_if<BufferArgument>(&argument);
    return buffer != nullptr && buffer->bounds.begin > 0;
  };
  const auto partial = [](const Place& place) { return place.window != place.buffer.whole(); };
  return kernel.shiftable() &&
         (std::ranges::any_of(run.places, partial) || std::ranges::any_of(run.launch.arguments, starts_within));
}

cl_uint set_arguments(cl_kernel kernel, const std::string& name, const BoundRun& run, const Views& views,
                      std::optional<cl_uint> first_shift) {
  cl_uint position = 0;
  const auto set = [&](std::size_t size, const void* value) {
    const cl_int status = cl::api(kernel).clSetKernelArg(kernel, position, size, value);
    if (status == CL_INVALID_ARG_SIZE || status == CL_INVALID_ARG_VALUE || status == CL_INVALID_MEM_OBJECT) {
      reject("cannot launch {}: argument {} does not fit its parameter: {}", name, position, cl::status_name(status));
    }
    cl::check(status, "clSetKernelArg");
    ++position;
  };
  std::vector<cl_ulong> shifts;
  const auto set_buffer = [&](const BufferArgument& argument) {
    Allocation& view = *views[position_of(run.places, argument.buffer.id)];
    cl_mem memory = first_shift || argument.bounds.begin == 0 ? view.memory.get() : view.part(argument.bounds);
    set(sizeof(cl_mem), &memory);
    if (first_shift) shifts.push_back(view.window.begin - argument.bounds.begin);
  };
  const auto set_null = [&](const NullArgument&) {
    cl_mem none = nullptr;
    set(sizeof(cl_mem), &none);
    if (first_shift) shifts.push_back(0);
  };
  for (const Argument& argument : run.launch.arguments) {
    std::visit(Overloaded{set_buffer, set_null,
                          [&](const ScalarArgument& scalar) { set(scalar.bytes.size(), scalar.bytes.data()); },
                          [&](const LocalArgument& local) { set(local.bytes, nullptr); }},
               argument);
  }
  position = first_shift.value_or(position);
  for (const cl_ulong shift : shifts) set(sizeof shift, &shift);
  return position;
}

}  // namespace clsel
