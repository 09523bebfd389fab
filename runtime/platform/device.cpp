#include "platform/device.hpp"

#include <algorithm>

#include "model/version.hpp"
#include "opencl/device_queries.hpp"

namespace clsel::icd {
namespace {

// Those that only add to the language or to the queries, and so need nothing more of the platform.
constexpr std::array portable_extensions{"cl_khr_byte_addressable_store",
                                         "cl_khr_global_int32_base_atomics",
                                         "cl_khr_global_int32_extended_atomics",
                                         "cl_khr_local_int32_base_atomics",
                                         "cl_khr_local_int32_extended_atomics",
                                         "cl_khr_int64_base_atomics",
                                         "cl_khr_int64_extended_atomics",
                                         "cl_khr_fp64",
                                         "cl_khr_fp16",
                                         "cl_khr_3d_image_writes",
                                         "cl_nv_compiler_options",
                                         "cl_nv_device_attribute_query",
                                         "cl_nv_pragma_unroll",
                                         "cl_amd_device_attribute_query",
                                         "cl_amd_media_ops",
                                         "cl_amd_media_ops2"};

// The same for OpenCL C 3.0.
constexpr std::array portable_features{"__opencl_c_3d_image_writes",
                                       "__opencl_c_atomic_order_acq_rel",
                                       "__opencl_c_atomic_order_seq_cst",
                                       "__opencl_c_atomic_scope_device",
                                       "__opencl_c_fp64",
                                       "__opencl_c_generic_address_space",
                                       "__opencl_c_images",
                                       "__opencl_c_int64",
                                       "__opencl_c_read_write_images",
                                       "__opencl_c_work_group_collective_functions"};

// Members may have these, but the platform does not.
constexpr std::array omitted_features{"__opencl_c_atomic_scope_all_devices", "__opencl_c_device_enqueue",
                                      "__opencl_c_pipes", "__opencl_c_program_scope_global_variables",
                                      "__opencl_c_subgroups"};

std::uint64_t answer_of(const Device& device, cl_device_info what) {
  const std::vector<DeviceAnswer>& answers = device.facts.capabilities.answers;
  const auto found = std::ranges::find(answers, what, &DeviceAnswer::query);
  return found != answers.end() ? found->value : 0;
}

std::uint64_t combined(const DeviceQuery& query, const std::vector<Device>& members) {
  std::uint64_t value = answer_of(members.front(), query.what);
  for (const Device& member : members) {
    const std::uint64_t own = answer_of(member, query.what);
    switch (query.combine) {
      case Combine::least: value = std::min(value, own); break;
      case Combine::greatest: value = std::max(value, own); break;
      case Combine::common_bits: value &= own; break;
      case Combine::agreed: value = value == own ? value : 0; break;
      case Combine::best: break;
    }
  }
  return value;
}

void keep_common(std::vector<std::string>& names, const std::vector<std::string>& others) {
  std::erase_if(names, [&](const std::string& name) { return std::ranges::count(others, name) == 0; });
}

}  // namespace

std::string version_text() { return fmt::format("OpenCL 3.0 clsel {}", version()); }

std::vector<cl_name_version> with_versions(const std::vector<std::string>& names, cl_version version) {
  std::vector<cl_name_version> items;
  for (const std::string& name : names) {
    cl_name_version& item = items.emplace_back(cl_name_version{version, {}});
    name.copy(std::data(item.name), sizeof item.name - 1);
  }
  return items;
}

VirtualDevice::VirtualDevice(const std::vector<Device>& members) : DeviceFacts(members.at(0).facts) {
  name = fmt::format("clsel over {} device{}", members.size(), members.size() > 1 ? "s" : "");
  extensions.assign(portable_extensions.begin(), portable_extensions.end());
  compute_units = 0;
  const auto lower = [](auto& limit, auto other) { limit = std::min(limit, other); };
  for (const Device& member : members) {
    const DeviceFacts& facts = member.facts;
    compute_units += facts.compute_units;
    max_required_group_size = std::min(largest_group(), facts.largest_group());
    lower(clock_mhz, facts.clock_mhz);
    for (const auto field : {&DeviceFacts::memory_bytes, &DeviceFacts::max_allocation_bytes,
                             &DeviceFacts::local_memory_bytes, &DeviceFacts::max_group_size})
      lower(this->*field, facts.*field);
    for (const auto field :
         {&DeviceLimits::constant_bytes, &DeviceLimits::constant_arguments, &DeviceLimits::parameter_bytes})
      lower(limits.*field, facts.limits.*field);
    for (std::size_t d = 0; d < 3; ++d) lower(max_local[d], facts.max_local[d]);
    limits.alignment_bits = std::max(limits.alignment_bits, facts.limits.alignment_bits);
    limits.single_features &= facts.limits.single_features;
    limits.double_features &= facts.limits.double_features;
    fp64 = fp64 && facts.fp64;
    if (vendor != facts.vendor) vendor = "clsel";
    keep_common(extensions, facts.extensions);
    keep_common(capabilities.features, facts.capabilities.features);
  }
  combine_answers(members);
  add_own_answers();
  settle_features();
}

// A member of OpenCL 1.2 does not answer the queries that go with the features, and one of 2.0 has no list of them.
void VirtualDevice::settle_features() {
  std::vector<std::string>& features = capabilities.features;
  has_opencl_c_3_ = std::ranges::count(features, opencl_c_3) > 0;
  keep_common(features, {portable_features.begin(), portable_features.end()});
  if (!has_opencl_c_3_) {
    features = {"__opencl_c_int64"};
    if (fp64) features.emplace_back("__opencl_c_fp64");
    if (has_images()) features.emplace_back("__opencl_c_images");
    if (has_extension("cl_khr_3d_image_writes")) features.emplace_back("__opencl_c_3d_image_writes");
  }
  for (const auto& [what, feature] :
       {std::pair{CL_DEVICE_MAX_READ_WRITE_IMAGE_ARGS, "__opencl_c_read_write_images"},
        {CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT, "__opencl_c_generic_address_space"},
        {CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT, "__opencl_c_work_group_collective_functions"}}) {
    if (std::ranges::count(features, feature) == 0) numbers_.at(what).value = 0;
  }
  constexpr std::uint64_t least = CL_DEVICE_ATOMIC_ORDER_RELAXED | CL_DEVICE_ATOMIC_SCOPE_WORK_GROUP;
  for (const auto& [what, bits] : {std::pair{CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES, least},
                                   {CL_DEVICE_ATOMIC_FENCE_CAPABILITIES, least | CL_DEVICE_ATOMIC_ORDER_ACQ_REL}}) {
    std::uint64_t& value = numbers_.at(what).value;
    value = (value | bits) & ~std::uint64_t{CL_DEVICE_ATOMIC_SCOPE_ALL_DEVICES};
  }
  std::uint64_t& multiple = numbers_.at(CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE).value;
  multiple = std::max<std::uint64_t>(multiple, 1);
}

std::vector<cl_name_version> VirtualDevice::languages() const {
  std::vector<cl_name_version> all;
  for (const cl_version number :
       {CL_MAKE_VERSION(1, 0, 0), CL_MAKE_VERSION(1, 1, 0), CL_MAKE_VERSION(1, 2, 0), CL_MAKE_VERSION(3, 0, 0)}) {
    if (number != opencl_version || has_opencl_c_3_) all.push_back(with_versions({"OpenCL C"}, number).front());
  }
  return all;
}

void VirtualDevice::hide_other_features(SourceUnit& unit) const {
  if (unit.options.find("-cl-std=CL3") == std::string::npos) return;
  std::string directives;
  const auto hide = [&](const char* feature) {
    if (std::ranges::count(capabilities.features, feature) == 0) directives += fmt::format("#undef {}\n", feature);
  };
  std::ranges::for_each(portable_features, hide);
  std::ranges::for_each(omitted_features, hide);
  unit.source.insert(unit.source.starts_with(byte_order_mark) ? byte_order_mark.size() : 0, directives + "#line 1\n");
}

void VirtualDevice::combine_answers(const std::vector<Device>& members) {
  // A vendor's queries name one architecture, or are not offered.
  for (const DeviceQuery& query : device_queries()) {
    const auto differs = [&](const Device& member) {
      return answer_of(member, query.what) != answer_of(members.front(), query.what);
    };
    if (query.combine == Combine::agreed && std::ranges::any_of(members, differs))
      std::erase(extensions, query.extension);
  }
  for (const DeviceQuery& query : device_queries()) {
    const bool offered = query.extension.empty() || has_extension(query.extension);
    if (offered || query.extension.starts_with("cl_khr"))
      numbers_[query.what] = {offered ? combined(query, members) : 0, query.bytes};
  }
}

void VirtualDevice::add_own_answers() {
  const auto add = [&](std::size_t bytes, std::initializer_list<std::pair<cl_device_info, std::uint64_t>> all) {
    for (const auto& [what, value] : all) numbers_[what] = {value, bytes};
  };
  add(4, {{CL_DEVICE_MAX_COMPUTE_UNITS, compute_units},
          {CL_DEVICE_MAX_CLOCK_FREQUENCY, clock_mhz},
          {CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS, 3},
          {CL_DEVICE_ADDRESS_BITS, 64},
          {CL_DEVICE_MEM_BASE_ADDR_ALIGN, limits.alignment_bits},
          {CL_DEVICE_MIN_DATA_TYPE_ALIGN_SIZE, 128},
          {CL_DEVICE_MAX_CONSTANT_ARGS, limits.constant_arguments},
          {CL_DEVICE_ENDIAN_LITTLE, 1},
          {CL_DEVICE_AVAILABLE, 1},
          {CL_DEVICE_COMPILER_AVAILABLE, 1},
          {CL_DEVICE_LINKER_AVAILABLE, 1},
          {CL_DEVICE_PREFERRED_INTEROP_USER_SYNC, 1},
          {CL_DEVICE_REFERENCE_COUNT, 1},
          {CL_DEVICE_NUMERIC_VERSION, opencl_version},
          {CL_DEVICE_HOST_UNIFIED_MEMORY, 0},
          {CL_DEVICE_PARTITION_MAX_SUB_DEVICES, 0}});
  add(8, {{CL_DEVICE_PLATFORM, reinterpret_cast<std::uintptr_t>(the_platform())},
          {CL_DEVICE_MAX_WORK_GROUP_SIZE, max_group_size},
          {CL_DEVICE_MAX_MEM_ALLOC_SIZE, max_allocation_bytes},
          {CL_DEVICE_GLOBAL_MEM_SIZE, memory_bytes},
          {CL_DEVICE_LOCAL_MEM_SIZE, local_memory_bytes},
          {CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE, limits.constant_bytes},
          {CL_DEVICE_MAX_PARAMETER_SIZE, limits.parameter_bytes},
          {CL_DEVICE_SINGLE_FP_CONFIG, limits.single_features},
          {CL_DEVICE_DOUBLE_FP_CONFIG, fp64 ? limits.double_features : 0},
          {CL_DEVICE_PROFILING_TIMER_RESOLUTION, 1000},
          {CL_DEVICE_EXECUTION_CAPABILITIES, CL_EXEC_KERNEL},
          {CL_DEVICE_QUEUE_ON_HOST_PROPERTIES, CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE},
          {CL_DEVICE_PARENT_DEVICE, 0},
          {CL_DEVICE_PARTITION_PROPERTIES, 0},
          {CL_DEVICE_PARTITION_AFFINITY_DOMAIN, 0},
          {CL_DEVICE_PARTITION_TYPE, 0}});
  // The optional parts of OpenCL 3.0 that are not offered.
  for (const cl_device_info what :
       {CL_DEVICE_IMAGE_PITCH_ALIGNMENT, CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT, CL_DEVICE_MAX_PIPE_ARGS,
        CL_DEVICE_PIPE_MAX_ACTIVE_RESERVATIONS, CL_DEVICE_PIPE_MAX_PACKET_SIZE, CL_DEVICE_PIPE_SUPPORT,
        CL_DEVICE_QUEUE_ON_DEVICE_PREFERRED_SIZE, CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE, CL_DEVICE_MAX_ON_DEVICE_QUEUES,
        CL_DEVICE_MAX_ON_DEVICE_EVENTS, CL_DEVICE_MAX_NUM_SUB_GROUPS, CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS,
        CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT})
    numbers_[what] = {0, 4};
  for (const cl_device_info what :
       {CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE, CL_DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE,
        CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES, CL_DEVICE_SVM_CAPABILITIES, CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES})
    numbers_[what] = {0, 8};
  for (const cl_device_info what : {CL_DEVICE_ILS_WITH_VERSION, CL_DEVICE_BUILT_IN_KERNELS_WITH_VERSION})
    numbers_[what] = {0, 0};
}

void VirtualDevice::answer(cl_device_info what, const Answer& answer) const {
  if (const auto found = numbers_.find(what); found != numbers_.end())
    return answer.bytes(&found->second.value, found->second.bytes);
  switch (what) {
    case CL_DEVICE_MAX_WORK_ITEM_SIZES: return answer.list(max_local);
    case CL_DEVICE_NAME: return answer.text(name);
    case CL_DEVICE_VENDOR: return answer.text(vendor);
    case CL_DRIVER_VERSION: return answer.text(version());
    case CL_DEVICE_PROFILE: return answer.text("FULL_PROFILE");
    case CL_DEVICE_VERSION: return answer.text(version_text());
    case CL_DEVICE_OPENCL_C_VERSION: return answer.text("OpenCL C 1.2 ");
    case CL_DEVICE_EXTENSIONS: return answer.text(join(extensions, " "));
    case CL_DEVICE_EXTENSIONS_WITH_VERSION: return answer.list(with_versions(extensions));
    case CL_DEVICE_OPENCL_C_ALL_VERSIONS: return answer.list(languages());
    case CL_DEVICE_OPENCL_C_FEATURES: return answer.list(with_versions(capabilities.features, opencl_version));
    // The form that the specification asks for, with a date on which nothing was passed.
    case CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED: return answer.text("v0000-01-01-00");
    case CL_DEVICE_IL_VERSION:
    case CL_DEVICE_BUILT_IN_KERNELS: return answer.text("");
    default: throw Refusal{CL_INVALID_VALUE};
  }
}

}  // namespace clsel::icd
