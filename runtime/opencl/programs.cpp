#include "opencl/programs.hpp"

#include <algorithm>

#include "opencl/shifting.hpp"

namespace clsel {
namespace {

constexpr std::size_t most_variants = 32;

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
  if (type == "sampler_t" || type.starts_with("image1d_") || type.starts_with("image2d_") || type == "image3d_t") {
    parameter.kind = ParameterKind::unsupported;
  }
  return parameter;
}

}  // namespace

std::shared_ptr<_cl_program> ProgramCache::get(const KernelSource& source) {
  const std::lock_guard lock(mutex_);
  std::erase_if(programs_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<_cl_program>& cached = programs_[program_text(source)];
  std::shared_ptr<_cl_program> program = cached.lock();
  if (program) return program;
  std::vector<cl::Owned<cl_program>> units;
  for (const SourceUnit& unit : source.units)
    units.push_back(context_.compile(unit.source + (units.empty() ? seat_.mark() : ""), unit.options));
  cached = program = units.empty()     ? context_.build(source.source + seat_.mark(), source.options)
                     : source.unlinked ? std::move(units.back())
                                       : context_.link(units, source.options);
  return program;
}

DeviceKernel::DeviceKernel(ProgramCache& programs, KernelSource source)
    : programs_(programs),
      source_(std::move(source)),
      traits_(scan(source_)),
      untouched_(make_variant(nullptr, false)) {
  if (!source_.name.empty()) shifted_source_ = with_shifts(source_, parameters());
  // A task is not tied to a place in the grid.
  if (source_.tasks.record_bytes > 0) traits_ = {.sees_groups = true, .alignment = traits_.alignment};
}

// Without a range, it has no prelude.
DeviceKernel::Variant DeviceKernel::make_variant(const NdRange* range, bool shifted) {
  // OpenCL 1.1 does not know the option that names the parameters.
  const bool old = cl::text_from(cl::about(programs_.context().device(), CL_DEVICE_VERSION)).starts_with("OpenCL 1.1");
  const auto complete = [&](std::string& text, std::string& options, std::size_t unit) {
    text = (range != nullptr ? prelude(traits_, *range, unit) : "") + line_marker(1, source_.label) + text;
    if (!old) options = trim(options + " -cl-kernel-arg-info");
  };
  KernelSource source = source_;
  if (shifted) source.source = shifted_source_.value();
  if (source.units.empty()) complete(source.source, source.options, 0);
  for (std::size_t i = 0; i < source.units.size(); ++i) complete(source.units[i].source, source.units[i].options, i);
  auto program = programs_.get(source);
  auto kernel = source_.name.empty() ? nullptr : cl::create_kernel(program.get(), source_.name);
  return {{}, std::move(program), std::move(kernel)};
}

std::vector<Parameter> DeviceKernel::parameters() const {
  cl_kernel kernel = untouched();
  cl_uint count = 0;
  cl::check(cl::api(kernel).clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, nullptr),
            "clGetKernelInfo");
  std::vector<Parameter> found;
  for (cl_uint i = 0; i < count; ++i) found.push_back(describe_parameter(kernel, i));
  return found;
}

KernelSignature DeviceKernel::signature() const {
  if (cl_program program = untouched_.program.get(); source_.name.empty()) {
    return {.kernel_names = source_.unlinked || source_.options == "-create-library" ? std::vector<std::string>{}
                                                                                     : cl::kernel_names(program),
            .log = programs_.context().log_of(program)};
  }
  cl_kernel kernel = untouched();
  const cl_icd_dispatch& driver = cl::api(kernel);
  const auto about = [&](cl_kernel_work_group_info what) {
    return [&, what](std::size_t size, void* value, std::size_t* out) {
      return driver.clGetKernelWorkGroupInfo(kernel, programs_.context().device(), what, size, value, out);
    };
  };
  KernelSignature signature{parameters()};
  signature.shiftable = shiftable();
  signature.required_local = cl::number_from<Sizes>(about(CL_KERNEL_COMPILE_WORK_GROUP_SIZE));
  signature.max_group_size = cl::number_from<std::size_t>(about(CL_KERNEL_WORK_GROUP_SIZE));
  signature.local_memory_bytes = cl::number_from<cl_ulong>(about(CL_KERNEL_LOCAL_MEM_SIZE));
  signature.sees_groups = traits_.sees_groups;
  signature.alignment = traits_.alignment;
  signature.attributes = cl::text_from([&](std::size_t size, void* value, std::size_t* out) {
    return driver.clGetKernelInfo(kernel, CL_KERNEL_ATTRIBUTES, size, value, out);
  });
  return signature;
}

cl_kernel DeviceKernel::for_chunks_of(const NdRange& range, bool shifted) {
  const std::pair wanted(prelude(traits_, range, 0), shifted);
  if (wanted == untouched_.key) return untouched();
  if (const auto found = std::ranges::find(variants_, wanted, &Variant::key); found != variants_.end()) {
    variants_.splice(variants_.begin(), variants_, found);
  } else {
    variants_.push_front(make_variant(&range, shifted));
    variants_.front().key = wanted;
    if (variants_.size() > most_variants) variants_.pop_back();
  }
  return variants_.front().kernel.get();
}

}  // namespace clsel
