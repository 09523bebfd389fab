#include "executor/arguments.hpp"

#include <algorithm>

#include "opencl/task_queue.hpp"

namespace clsel {
namespace {

// The bytes of the allocation that a pointer argument gets. A device may refuse constant memory beyond its limit, even
// if the kernel keeps to a small part.
ByteRange bytes_for(const KernelCode& code, std::size_t position, const BufferArgument& argument, ByteRange window) {
  const ByteRange used = intersect(argument.bounds, window);
  const bool constant = position < code.parameters.size() &&
                        (code.parameters[position].constant || code.parameters[position].type.empty());
  if (used == window || used.empty() || (!constant && (code.rewritten || argument.bounds.begin == 0))) return window;
  if (!code.rewritten) return used;
  const std::uint64_t alignment =
      std::max(cl::number_from<cl_uint>(cl::about(code.context->device(), CL_DEVICE_MEM_BASE_ADDR_ALIGN)) / 8, 1U);
  return {used.begin - (used.begin - window.begin) % alignment, used.end};
}

cl_sampler sampler_for(KernelCode& code, const ScalarArgument& argument) {
  cl::Owned<cl_sampler>& sampler = code.samplers[argument.bytes];
  SamplerModes modes;
  argument.bytes.copy(reinterpret_cast<char*>(&modes), sizeof modes);
  if (!sampler) sampler = cl::create_sampler(code.context->get(), modes);
  return sampler.get();
}

}  // namespace

KernelCode& code_for(DeviceKernel& kernel, const BoundRun& run, bool one_piece) {
  const auto starts_within = [](const Argument& argument) {
    const auto* buffer = std::get_if<BufferArgument>(&argument);
    return buffer != nullptr && buffer->bounds.begin > 0;
  };
  const auto has_window = [](const Place& place) { return place.window != place.buffer.whole(); };
  const bool needs_geometry = !one_piece && kernel.source().traits.geometry != 0;
  if (!needs_geometry && !run.launch.speculative && std::ranges::none_of(run.places, has_window) &&
      std::ranges::none_of(run.launch.arguments, starts_within))
    return kernel.first_build();
  if (KernelCode* code = kernel.rewritten()) return *code;
  if (std::ranges::any_of(run.places, [](const Place& place) { return place.window.begin > 0; }))
    reject("cannot launch {}: it must run on parts of its buffers, but the driver refuses the rewritten kernel",
           kernel.source().name);
  return needs_geometry ? kernel.with_prelude(run.launch.range) : kernel.first_build();
}

BoundKernel::BoundKernel(KernelCode& code, const KernelSource& source, const BoundRun& run, const Views& views,
                         cl_mem marks)
    : code_(code) {
  cl_uint position = 0;
  const auto set = [&](std::size_t size, const void* value) {
    const cl_int status = cl::api(get()).clSetKernelArg(get(), position, size, value);
    if (status == CL_INVALID_ARG_SIZE || status == CL_INVALID_ARG_VALUE || status == CL_INVALID_MEM_OBJECT) {
      reject("cannot launch {}: argument {} does not fit its parameter: {}", source.name, position,
             cl::status_name(status));
    }
    cl::check(status, "clSetKernelArg");
    ++position;
  };
  boost::container::small_vector<cl_ulong, 24> added;
  const auto set_buffer = [&](const BufferArgument& argument) {
    Allocation& view = *views[position_of(run.places, argument.buffer.id)];
    if (argument.image) {
      cl_mem image = view.image(argument).get();
      return set(sizeof(cl_mem), &image);
    }
    const ByteRange bytes = bytes_for(code, position, argument, view.window);
    cl_mem memory = bytes == view.window ? view.memory.get()
                                         : view.part({bytes.begin - view.window.begin, bytes.end - view.window.begin});
    set(sizeof(cl_mem), &memory);
    added.push_back(bytes.begin - argument.bounds.begin);
  };
  const auto set_scalar = [&](const ScalarArgument& scalar) {
    if (!scalar.is_sampler) return set(scalar.bytes.size(), scalar.bytes.data());
    cl_sampler sampler = sampler_for(code, scalar);
    set(sizeof(cl_sampler), &sampler);
  };
  const auto set_null = [&](const NullArgument&) {
    cl_mem none = nullptr;
    set(sizeof(cl_mem), &none);
    added.push_back(0);
  };
  for (const Argument& argument : run.launch.arguments) {
    std::visit(
        Overloaded{set_buffer, set_null, set_scalar, [&](const LocalArgument& local) { set(local.bytes, nullptr); }},
        argument);
  }
  if (!code.rewritten) return;

  const KernelTraits& traits = source.traits;
  const NdRange& range = run.launch.range;
  first_added_ = position + (run.launch.stream != 0 ? TaskQueue::own_parameters : 0);
  added.resize(traits.buffers);
  for (const Geometry part : all_geometry) {
    if ((traits.geometry & part) == 0) continue;
    if (part == first_groups) first_groups_ = added.size();
    for (std::size_t d = 0; d < 3; ++d) {
      added.push_back(part == group_counts     ? range.groups(d)
                      : part == global_sizes   ? range.global[d]
                      : part == global_offsets ? range.offset[d]
                                               : 0);
    }
  }
  for (std::size_t i = 0; i < added.size(); ++i) set_added(i, added[i]);
  if (traits.marks_atomics) cl::set_argument(get(), first_added_ + static_cast<cl_uint>(added.size()), marks);
}

// They seldom change, and a stream of short launches would feel the calls.
void BoundKernel::set_added(std::size_t number, cl_ulong value) const {
  std::vector<cl_ulong>& known = code_.added_values;
  if (number < known.size() && known[number] == value) return;
  cl::set_argument(get(), first_added_ + static_cast<cl_uint>(number), value);
  number < known.size() ? void(known[number] = value) : known.push_back(value);
}

void BoundKernel::set_first_groups(const Sizes& ids) const {
  for (std::size_t d = 0; d < 3 && first_groups_; ++d) set_added(*first_groups_ + d, ids[d]);
}

}  // namespace clsel
