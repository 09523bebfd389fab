#include "opencl/programs.hpp"

#include <algorithm>
#include <bit>

#include "opencl/prelude.hpp"

namespace clsel {
namespace {

// Each global size has a build of its own under a prelude. Only the latest are kept.
constexpr std::size_t most_preludes = 32;

Parameter describe_parameter(cl_kernel kernel, cl_uint position) {
  const auto about = [&](cl_kernel_arg_info what) {
    return [=](std::size_t size, void* value, std::size_t* out) {
      const auto query = cl::api(kernel).clGetKernelArgInfo;
      return query != nullptr ? query(kernel, position, what, size, value, out) : CL_INVALID_OPERATION;
    };
  };
  Parameter parameter;
  parameter.name = cl::text_from(about(CL_KERNEL_ARG_NAME));
  parameter.type = cl::text_from(about(CL_KERNEL_ARG_TYPE_NAME));
  parameter.qualifiers = cl::number_from<cl_kernel_arg_type_qualifier>(about(CL_KERNEL_ARG_TYPE_QUALIFIER));
  switch (cl::number_from<cl_kernel_arg_address_qualifier>(about(CL_KERNEL_ARG_ADDRESS_QUALIFIER))) {
    case CL_KERNEL_ARG_ADDRESS_CONSTANT: parameter.constant = true; [[fallthrough]];
    case CL_KERNEL_ARG_ADDRESS_GLOBAL: parameter.kind = ParameterKind::buffer; break;
    case CL_KERNEL_ARG_ADDRESS_LOCAL: parameter.kind = ParameterKind::local; break;
    case CL_KERNEL_ARG_ADDRESS_PRIVATE: parameter.kind = ParameterKind::scalar; break;
    default: break;
  }
  const std::string& type = parameter.type;
  // Only images have an access qualifier, whatever a typedef calls them.
  parameter.access = cl::number_from<cl_kernel_arg_access_qualifier>(about(CL_KERNEL_ARG_ACCESS_QUALIFIER));
  const bool qualified = parameter.access != 0 && parameter.access != CL_KERNEL_ARG_ACCESS_NONE;
  if (qualified && parameter.kind != ParameterKind::scalar && !type.ends_with('*'))
    parameter.kind = ParameterKind::image;
  if (type.starts_with("image") && type.ends_with("_t") && type.find_first_of("123") == 5)
    parameter.kind = ParameterKind::image;
  if (type == "sampler_t") parameter.kind = ParameterKind::sampler;
  return parameter;
}

// What a driver refuses for a parameter tells as much as a program's calls can get wrong. Images and samplers look like
// other kinds.
Parameter try_parameter(cl_kernel kernel, cl_uint position) {
  static constexpr std::array<std::byte, sizeof(cl_long16)> zeros{};
  const auto takes = [&](std::size_t bytes, const void* value) {
    return cl::api(kernel).clSetKernelArg(kernel, position, bytes, value) == CL_SUCCESS;
  };
  // Only a null value could tell a buffer from a scalar of its size, and layers over a driver may not expect one.
  const bool takes_handle = takes(sizeof(cl_mem), zeros.data());
  if (takes_handle && !takes(sizeof(cl_mem) / 2, zeros.data()) && !takes(2 * sizeof(cl_mem), zeros.data()))
    return {.kind = ParameterKind::unknown, .bytes = sizeof(cl_mem)};
  // NVIDIA takes a size without a value for a buffer too.
  if (takes(3, nullptr)) return {.kind = takes_handle ? ParameterKind::unknown : ParameterKind::local};
  for (std::size_t bytes = 1; bytes <= zeros.size() && !takes(zeros.size() - 1, zeros.data()); bytes *= 2) {
    if (bytes != sizeof(cl_mem) && takes(bytes, zeros.data()) && !takes(bytes / 4 * 3, zeros.data()))
      return {.kind = ParameterKind::scalar, .bytes = bytes};
  }
  return {.kind = ParameterKind::scalar};
}

}  // namespace

std::shared_ptr<_cl_program> ProgramCache::get(const KernelSource& source) {
  const std::string text = program_text(source);
  std::unique_lock lock(mutex_);
  std::erase_if(programs_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<_cl_program> program = programs_[text].lock();
  if (program) return program;
  lock.unlock();
  std::vector<cl::Owned<cl_program>> units;
  for (const SourceUnit& unit : source.units)
    units.push_back(
        context_.compile(unit.source + (units.empty() ? seat_.mark() : ""), unit.options, unit.includes.files));
  program = units.empty()     ? context_.build(source.source + seat_.mark(), source.options)
            : source.unlinked ? std::move(units.back())
                              : context_.link(units, source.options);
  lock.lock();
  programs_[text] = program;
  return program;
}

DeviceKernel::DeviceKernel(ProgramCache& programs, KernelSource source)
    : programs_(programs), source_(std::move(source)) {
  std::optional<KernelCode> code = source_.expects_chunks ? try_rewritten() : std::nullopt;
  first_ = code ? std::move(*code) : build(false);
}

KernelCode DeviceKernel::build(bool rewritten, const NdRange* range) {
  // OpenCL 1.1 does not know the option that names the parameters.
  const bool old = cl::text_from(cl::about(programs_.context().device(), CL_DEVICE_VERSION)).starts_with("OpenCL 1.1");
  std::vector<SourceUnit> units = units_of(source_);
  for (std::size_t i = 0; i < units.size(); ++i) {
    units[i].source = source_.macro_checks + (range != nullptr ? prelude(*range, i) : "") +
                      line_marker(1, source_.label) + (rewritten ? source_.rewritten.at(i) : units[i].source);
    if (!old) units[i].options = trim(units[i].options + " -cl-kernel-arg-info");
  }
  KernelSource complete{.options = source_.options, .units = source_.units, .unlinked = source_.unlinked};
  set_units(complete, std::move(units));
  auto program = programs_.get(source_.verbatim ? source_ : complete);
  auto kernel = source_.name.empty() ? nullptr : cl::create_kernel(program.get(), source_.name);
  KernelCode code{&programs_.context(), std::move(program), std::move(kernel), rewritten};
  if (code.kernel) code.parameters = parameters_of(code);
  return code;
}

std::optional<KernelCode> DeviceKernel::try_rewritten() {
  try {
    if (!source_.rewritten.empty()) return build(true);
  } catch (const Error& error) {
    if (error.fault() != Fault::bad_input) throw;
    source_.rewritten.clear();
  }
  return std::nullopt;
}

KernelCode* DeviceKernel::rewritten() {
  if (first_.rewritten) return &first_;
  if (!rewritten_) rewritten_ = try_rewritten();
  return rewritten_ ? &*rewritten_ : nullptr;
}

std::vector<Parameter> DeviceKernel::parameters_of(const KernelCode& code) const {
  cl_kernel kernel = code.kernel.get();
  cl_uint count = 0;
  cl::check(cl::api(kernel).clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, nullptr),
            "clGetKernelInfo");
  if (const KernelTraits& traits = source_.traits; code.rewritten)
    count -= traits.buffers + 3 * static_cast<cl_uint>(std::popcount(traits.geometry)) + (traits.marks_atomics ? 1 : 0);
  std::vector<Parameter> found;
  // Local memory that is set would count as the kernel's own.
  cl::Owned<cl_kernel> spare;
  for (cl_uint i = 0; i < count; ++i) {
    Parameter& parameter = found.emplace_back(describe_parameter(kernel, i));
    if (parameter.kind != ParameterKind::unknown || !source_.verbatim) continue;
    if (!spare) spare = cl::create_kernel(code.program.get(), source_.name);
    parameter = try_parameter(spare.get(), i);
  }
  return found;
}

KernelSignature DeviceKernel::signature() const {
  if (cl_program program = first_.program.get(); source_.name.empty()) {
    return {.kernel_names = source_.unlinked || source_.options == "-create-library" ? std::vector<std::string>{}
                                                                                     : cl::kernel_names(program),
            .log = programs_.context().log_of(program)};
  }
  cl_kernel kernel = first_.kernel.get();
  const cl_icd_dispatch& driver = cl::api(kernel);
  const auto about = [&](cl_kernel_work_group_info what) {
    return [&, what](std::size_t size, void* value, std::size_t* out) {
      return driver.clGetKernelWorkGroupInfo(kernel, programs_.context().device(), what, size, value, out);
    };
  };
  KernelSignature signature{first_.parameters};
  signature.shiftable = !source_.rewritten.empty();
  signature.required_local = cl::number_from<Sizes>(about(CL_KERNEL_COMPILE_WORK_GROUP_SIZE));
  signature.max_group_size = cl::number_from<std::size_t>(about(CL_KERNEL_WORK_GROUP_SIZE));
  signature.preferred_multiple = cl::number_from<std::size_t>(about(CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE));
  signature.private_memory_bytes = cl::number_from<cl_ulong>(about(CL_KERNEL_PRIVATE_MEM_SIZE));
  signature.local_memory_bytes = cl::number_from<cl_ulong>(about(CL_KERNEL_LOCAL_MEM_SIZE));
  signature.sees_groups = source_.traits.sees_groups;
  signature.alignment = source_.traits.alignment;
  signature.attributes = cl::text_from([&](std::size_t size, void* value, std::size_t* out) {
    return driver.clGetKernelInfo(kernel, CL_KERNEL_ATTRIBUTES, size, value, out);
  });
  return signature;
}

KernelCode& DeviceKernel::with_prelude(const NdRange& range) {
  std::string wanted = prelude(range);
  if (const auto found = std::ranges::find_if(by_prelude_, [&](const auto& entry) { return entry.first == wanted; });
      found != by_prelude_.end()) {
    by_prelude_.splice(by_prelude_.begin(), by_prelude_, found);
  } else {
    by_prelude_.emplace_front(std::move(wanted), build(false, &range));
    if (by_prelude_.size() > most_preludes) by_prelude_.pop_back();
  }
  return by_prelude_.front().second;
}

}  // namespace clsel
