#include <algorithm>

#include "model/validate.hpp"
#include "platform/backend.hpp"
#include "platform/memory.hpp"
#include "platform/program.hpp"
#include "platform/sampler.hpp"

namespace clsel::icd {
namespace {

struct Kernel : Object<Kernel, cl_kernel, CL_INVALID_KERNEL> {
  // OpenCL does not let a kernel keep its buffers alive.
  using Setting = std::variant<std::monostate, Argument, std::weak_ptr<Memory>>;

  Kernel(Program& owner, std::string given)
      : program(owner.shared_from_this()),
        name(std::move(given)),
        function(owner.function(name)),
        settings(function.signature.parameters.size()) {
    ++program->kernels;
  }
  ~Kernel() { --program->kernels; }

  std::uint64_t local_bytes() const {
    std::uint64_t bytes = function.signature.local_memory_bytes;
    for (const Setting& setting : settings) {
      if (const auto* local = std::get_if<LocalArgument>(std::get_if<Argument>(&setting)))
        bytes += std::min<std::uint64_t>(local->bytes, UINT32_MAX);
    }
    return bytes;
  }

  std::shared_ptr<Program> program;
  std::string name;
  const Program::Function& function;
  std::vector<Setting> settings;
};

std::vector<std::string> names_in(Program& program) {
  const std::lock_guard lock(program.mutex);
  require(program.executable(), CL_INVALID_PROGRAM_EXECUTABLE);
  return program.function("").signature.kernel_names;
}

cl_kernel create_kernel(cl_program handle, const char* name) {
  Program& program = Program::of(handle);
  const std::vector<std::string> names = names_in(program);
  require(name != nullptr);
  require(std::ranges::count(names, name) > 0, CL_INVALID_KERNEL_NAME);
  return std::make_shared<Kernel>(program, name)->publish();
}

void create_kernels(cl_program handle, cl_uint room, cl_kernel* kernels, cl_uint* count) {
  const std::vector<std::string> names = names_in(Program::of(handle));
  require(kernels == nullptr || room >= names.size());
  for (std::size_t i = 0; i < names.size() && kernels != nullptr; ++i)
    kernels[i] = create_kernel(handle, names[i].c_str());
  if (count != nullptr) *count = static_cast<cl_uint>(names.size());
}

cl_kernel clone_kernel(cl_kernel handle) {
  const Kernel& original = Kernel::of(handle);
  const auto clone = std::make_shared<Kernel>(*original.program, original.name);
  clone->settings = original.settings;
  return clone->publish();
}

Kernel::Setting setting_for(const Parameter& parameter, const Context& context, std::size_t size, const void* value) {
  cl_mem handle = nullptr;
  if (value != nullptr && size == sizeof(cl_mem)) std::memcpy(&handle, value, size);
  // Where the driver's description leaves it open, the value tells. A null buffer is then set like local memory.
  const ParameterKind given = value == nullptr           ? ParameterKind::local
                              : Sampler::exists(handle)  ? ParameterKind::sampler
                              : !Memory::exists(handle)  ? ParameterKind::scalar
                              : Memory::of(handle).image ? ParameterKind::image
                                                         : ParameterKind::buffer;
  require(parameter.kind != ParameterKind::unknown || parameter.bytes == 0 || size == parameter.bytes,
          CL_INVALID_ARG_SIZE);
  const ParameterKind kind = may_be(parameter, given) ? given : parameter.kind;
  if (kind == ParameterKind::local) {
    require(value == nullptr, CL_INVALID_ARG_VALUE);
    require(size > 0, CL_INVALID_ARG_SIZE);
    return LocalArgument{size};
  }
  if (kind != ParameterKind::scalar) require(size == sizeof(cl_mem), CL_INVALID_ARG_SIZE);
  if (kind == ParameterKind::sampler) {
    require(Sampler::exists(handle), CL_INVALID_SAMPLER);
    const Sampler& sampler = Sampler::of(reinterpret_cast<cl_sampler>(handle));
    require(sampler.context.get() == &context, CL_INVALID_SAMPLER);
    ScalarArgument modes = scalar_argument(sampler.modes);
    modes.is_sampler = true;
    return modes;
  }
  if (kind != ParameterKind::scalar) {
    if (handle == nullptr && kind == ParameterKind::buffer) return NullArgument{};
    require(Memory::exists(handle), CL_INVALID_MEM_OBJECT);
    Memory& memory = Memory::of(handle);
    require(memory.context.get() == &context && (memory.image != nullptr) == (kind == ParameterKind::image),
            CL_INVALID_MEM_OBJECT);
    const cl_mem_flags barred =
        parameter.access == CL_KERNEL_ARG_ACCESS_READ_ONLY ? CL_MEM_WRITE_ONLY : CL_MEM_READ_ONLY;
    require(parameter.kind != ParameterKind::image || (memory.flags & barred) == 0, CL_INVALID_ARG_VALUE);
    return memory.shared_from_this();
  }
  require(value != nullptr, CL_INVALID_ARG_VALUE);
  const std::uint64_t wanted = scalar_bytes(parameter);
  require(wanted != 0 ? size == wanted : size > 0 && size <= Backend::get().device.limits.parameter_bytes,
          CL_INVALID_ARG_SIZE);
  return ScalarArgument{ElementType::opaque, {static_cast<const char*>(value), size}};
}

void set_argument(cl_kernel handle, cl_uint position, std::size_t size, const void* value) {
  Kernel& kernel = Kernel::of(handle);
  require(position < kernel.settings.size(), CL_INVALID_ARG_INDEX);
  kernel.settings[position] =
      setting_for(kernel.function.signature.parameters[position], *kernel.program->context, size, value);
}

void kernel_info(cl_kernel handle, cl_kernel_info what, std::size_t room, void* value, std::size_t* size) {
  Kernel& kernel = Kernel::of(handle);
  const Answer answer{room, value, size};
  switch (what) {
    case CL_KERNEL_FUNCTION_NAME: return answer.text(kernel.name);
    case CL_KERNEL_NUM_ARGS: return answer.as<cl_uint>(static_cast<cl_uint>(kernel.settings.size()));
    case CL_KERNEL_REFERENCE_COUNT: return answer.as<cl_uint>(kernel.references());
    case CL_KERNEL_CONTEXT: return answer.as<cl_context>(kernel.program->context->handle());
    case CL_KERNEL_PROGRAM: return answer.as<cl_program>(kernel.program->handle());
    case CL_KERNEL_ATTRIBUTES: return answer.text(kernel.function.signature.attributes);
    default: throw Refusal{CL_INVALID_VALUE};
  }
}

void argument_info(cl_kernel handle, cl_uint position, cl_kernel_arg_info what, std::size_t room, void* value,
                   std::size_t* size) {
  const Kernel& kernel = Kernel::of(handle);
  require(position < kernel.settings.size(), CL_INVALID_ARG_INDEX);
  const Parameter& parameter = kernel.function.signature.parameters[position];
  const bool asked = kernel.program->source && kernel.program->options.find("-cl-kernel-arg-info") != std::string::npos;
  require(asked && parameter.kind != ParameterKind::unknown, CL_KERNEL_ARG_INFO_NOT_AVAILABLE);
  const Answer answer{room, value, size};
  switch (what) {
    case CL_KERNEL_ARG_ADDRESS_QUALIFIER:
      return answer.as<cl_uint>(parameter.constant ? CL_KERNEL_ARG_ADDRESS_CONSTANT
                                : parameter.kind == ParameterKind::buffer || parameter.kind == ParameterKind::image
                                    ? CL_KERNEL_ARG_ADDRESS_GLOBAL
                                : parameter.kind == ParameterKind::local ? CL_KERNEL_ARG_ADDRESS_LOCAL
                                                                         : CL_KERNEL_ARG_ADDRESS_PRIVATE);
    case CL_KERNEL_ARG_ACCESS_QUALIFIER:
      return answer.as<cl_uint>(parameter.kind == ParameterKind::image ? parameter.access : CL_KERNEL_ARG_ACCESS_NONE);
    case CL_KERNEL_ARG_TYPE_NAME: return answer.text(parameter.type);
    case CL_KERNEL_ARG_TYPE_QUALIFIER: return answer.as<cl_kernel_arg_type_qualifier>(parameter.qualifiers);
    case CL_KERNEL_ARG_NAME: return answer.text(parameter.name);
    default: throw Refusal{CL_INVALID_VALUE};
  }
}

void group_info(cl_kernel handle, cl_device_id device, cl_kernel_work_group_info what, std::size_t room, void* value,
                std::size_t* size) {
  const Kernel& kernel = Kernel::of(handle);
  require(device == nullptr || device == the_device(), CL_INVALID_DEVICE);
  const std::uint64_t most = std::min(kernel.function.signature.max_group_size, Backend::get().device.largest_group());
  const Answer answer{room, value, size};
  switch (what) {
    case CL_KERNEL_WORK_GROUP_SIZE: return answer.as<std::size_t>(most);
    case CL_KERNEL_COMPILE_WORK_GROUP_SIZE: return answer.list(kernel.function.signature.required_local);
    case CL_KERNEL_LOCAL_MEM_SIZE: return answer.as<cl_ulong>(kernel.local_bytes());
    case CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE:
      return answer.as<std::size_t>(std::clamp<std::size_t>(kernel.function.signature.preferred_multiple, 1, most));
    case CL_KERNEL_PRIVATE_MEM_SIZE: return answer.as<cl_ulong>(kernel.function.signature.private_memory_bytes);
    default: throw Refusal{CL_INVALID_VALUE};
  }
}

NdRange range_of(const Kernel& kernel, cl_uint dimensions, const std::size_t* offset, const std::size_t* global,
                 const std::size_t* local) {
  const DeviceFacts& device = Backend::get().device;
  require(dimensions >= 1 && dimensions <= 3, CL_INVALID_WORK_DIMENSION);
  NdRange range{.dimensions = dimensions, .split = dimensions - 1};
  const Sizes& required = kernel.function.signature.required_local;
  if (local != nullptr) range.local = {1, 1, 1};
  for (cl_uint d = 0; d < dimensions; ++d) {
    range.global[d] = global != nullptr ? global[d] : 0;
    range.offset[d] = offset != nullptr ? offset[d] : 0;
    require(range.offset[d] <= SIZE_MAX - range.global[d], CL_INVALID_GLOBAL_OFFSET);
    if (local == nullptr) continue;
    require(local[d] <= device.max_local[d], CL_INVALID_WORK_ITEM_SIZE);
    require(local[d] > 0 && range.global[d] % local[d] == 0, CL_INVALID_WORK_GROUP_SIZE);
    range.local[d] = local[d];
  }
  require(required[0] == 0 ? range.group_size() <= device.max_group_size
                           : range.group_size() <= device.largest_group() && range.local == required,
          CL_INVALID_WORK_GROUP_SIZE);
  require(kernel.local_bytes() <= device.local_memory_bytes, CL_OUT_OF_RESOURCES);
  return range;
}

void launch(Queue& queue, cl_command_type type, Kernel& kernel, const NdRange& range, const Waits& waits) {
  require(kernel.program->context == queue.context, CL_INVALID_CONTEXT);
  Launch launch{.kernel = kernel.function.id, .range = range, .any_split = true};
  std::vector<std::pair<std::size_t, std::shared_ptr<Memory>>> buffers;
  for (const Kernel::Setting& setting : kernel.settings) {
    require(setting.index() != 0, CL_INVALID_KERNEL_ARGS);
    const auto* memory = std::get_if<std::weak_ptr<Memory>>(&setting);
    if (memory != nullptr)
      require(buffers.emplace_back(launch.arguments.size(), memory->lock()).second != nullptr, CL_INVALID_KERNEL_ARGS);
    // Only a kernel that can move its pointers does without the members' own sub-buffers.
    require(memory == nullptr || kernel.function.signature.shiftable ||
                8 * buffers.back().second->origin %
                        std::max<std::uint64_t>(Backend::get().device.limits.alignment_bits, 8) ==
                    0,
            CL_MISALIGNED_SUB_BUFFER_OFFSET);
    launch.arguments.push_back(memory != nullptr ? Argument{} : std::get<Argument>(setting));
  }
  if (range.work_items() == 0) return enqueue(queue, type, waits, {});
  auto action = [launch = std::move(launch), buffers = std::move(buffers), program = kernel.program](
                    Session& session, const Submission& terms) mutable {
    for (const auto& [position, memory] : buffers) {
      BufferArgument argument = memory->argument(session, {0, memory->size});
      argument.image = memory->image;
      launch.arguments[position] = std::move(argument);
    }
    session.launch(std::move(launch), terms);
  };
  enqueue(queue, type, waits, std::move(action));
}

void enqueue_range(cl_command_queue handle, cl_kernel kernel, cl_uint dimensions, const std::size_t* offset,
                   const std::size_t* global, const std::size_t* local, cl_uint count, const cl_event* list,
                   cl_event* event) {
  Queue& queue = Queue::of(handle);
  launch(queue, CL_COMMAND_NDRANGE_KERNEL, Kernel::of(kernel),
         range_of(Kernel::of(kernel), dimensions, offset, global, local), {count, list, event});
}

void enqueue_task(cl_command_queue handle, cl_kernel kernel, cl_uint count, const cl_event* list, cl_event* event) {
  Queue& queue = Queue::of(handle);
  const std::size_t one = 1;
  launch(queue, CL_COMMAND_TASK, Kernel::of(kernel), range_of(Kernel::of(kernel), 1, nullptr, &one, &one),
         {count, list, event});
}

}  // namespace

void add_kernel_entries(cl_icd_dispatch& table) {
  table.clCreateKernel = entry<create_kernel>;
  table.clCreateKernelsInProgram = entry<create_kernels>;
  table.clCloneKernel = entry<clone_kernel>;
  table.clRetainKernel = entry<Kernel::retain>;
  table.clReleaseKernel = entry<Kernel::release>;
  table.clSetKernelArg = entry<set_argument>;
  table.clGetKernelInfo = entry<kernel_info>;
  table.clGetKernelArgInfo = entry<argument_info>;
  table.clGetKernelWorkGroupInfo = entry<group_info>;
  table.clEnqueueNDRangeKernel = entry<enqueue_range>;
  table.clEnqueueTask = entry<enqueue_task>;
}

}  // namespace clsel::icd
