#include <map>

#include "model/text.hpp"
#include "model/version.hpp"
#include "platform/backend.hpp"

namespace clsel::icd {
namespace {

std::string version_text() { return fmt::format("OpenCL 1.2 clsel {}", version()); }

void check_platform(cl_platform_id platform) {
  require(platform == nullptr || platform == the_platform(), CL_INVALID_PLATFORM);
}
void check_device(cl_device_id device) { require(device == the_device(), CL_INVALID_DEVICE); }

void platform_ids(cl_uint room, cl_platform_id* platforms, cl_uint* count) {
  require(platforms != nullptr ? room > 0 : count != nullptr);
  if (platforms != nullptr) *platforms = the_platform();
  if (count != nullptr) *count = 1;
}

void platform_info(cl_platform_id platform, cl_platform_info what, std::size_t room, void* value, std::size_t* size) {
  check_platform(platform);
  const Answer answer{room, value, size};
  switch (what) {
    case CL_PLATFORM_PROFILE: return answer.text("FULL_PROFILE");
    case CL_PLATFORM_VERSION: return answer.text(version_text());
    case CL_PLATFORM_NAME:
    case CL_PLATFORM_VENDOR:
    case CL_PLATFORM_ICD_SUFFIX_KHR: return answer.text("clsel");
    case CL_PLATFORM_EXTENSIONS: return answer.text("cl_khr_icd");
    default: throw Refusal{CL_INVALID_VALUE};
  }
}

void device_ids(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id* devices, cl_uint* count) {
  check_platform(platform);
  constexpr cl_device_type kinds = CL_DEVICE_TYPE_DEFAULT | CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU |
                                   CL_DEVICE_TYPE_ACCELERATOR | CL_DEVICE_TYPE_CUSTOM;
  require(type == CL_DEVICE_TYPE_ALL || (type != 0 && (type & ~kinds) == 0), CL_INVALID_DEVICE_TYPE);
  require(devices != nullptr ? room > 0 : count != nullptr);
  const bool found = (type & (CL_DEVICE_TYPE_DEFAULT | CL_DEVICE_TYPE_GPU)) != 0 && Backend::find() != nullptr;
  if (count != nullptr) *count = found ? 1 : 0;
  require(found, CL_DEVICE_NOT_FOUND);
  if (devices != nullptr) *devices = the_device();
}

std::map<cl_device_info, std::uint64_t> narrow_answers(const DeviceFacts& facts) {
  std::map<cl_device_info, std::uint64_t> answers{{CL_DEVICE_MAX_COMPUTE_UNITS, facts.compute_units},
                                                  {CL_DEVICE_MAX_CLOCK_FREQUENCY, facts.clock_mhz},
                                                  {CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS, 3},
                                                  {CL_DEVICE_ADDRESS_BITS, 64},
                                                  {CL_DEVICE_MEM_BASE_ADDR_ALIGN, facts.limits.alignment_bits},
                                                  {CL_DEVICE_MIN_DATA_TYPE_ALIGN_SIZE, 128},
                                                  {CL_DEVICE_GLOBAL_MEM_CACHE_TYPE, CL_NONE},
                                                  {CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE, 64},
                                                  {CL_DEVICE_MAX_CONSTANT_ARGS, facts.limits.constant_arguments},
                                                  {CL_DEVICE_LOCAL_MEM_TYPE, CL_LOCAL},
                                                  {CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE, facts.fp64},
                                                  {CL_DEVICE_NATIVE_VECTOR_WIDTH_DOUBLE, facts.fp64}};
  for (const cl_device_info what :
       {CL_DEVICE_PREFERRED_VECTOR_WIDTH_CHAR, CL_DEVICE_PREFERRED_VECTOR_WIDTH_SHORT,
        CL_DEVICE_PREFERRED_VECTOR_WIDTH_INT, CL_DEVICE_PREFERRED_VECTOR_WIDTH_LONG,
        CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT, CL_DEVICE_NATIVE_VECTOR_WIDTH_CHAR, CL_DEVICE_NATIVE_VECTOR_WIDTH_SHORT,
        CL_DEVICE_NATIVE_VECTOR_WIDTH_INT, CL_DEVICE_NATIVE_VECTOR_WIDTH_LONG, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT,
        CL_DEVICE_ENDIAN_LITTLE, CL_DEVICE_AVAILABLE, CL_DEVICE_COMPILER_AVAILABLE, CL_DEVICE_LINKER_AVAILABLE,
        CL_DEVICE_PREFERRED_INTEROP_USER_SYNC, CL_DEVICE_REFERENCE_COUNT})
    answers[what] = 1;
  for (const cl_device_info what :
       {CL_DEVICE_VENDOR_ID, CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF, CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF,
        CL_DEVICE_IMAGE_SUPPORT, CL_DEVICE_MAX_READ_IMAGE_ARGS, CL_DEVICE_MAX_WRITE_IMAGE_ARGS, CL_DEVICE_MAX_SAMPLERS,
        CL_DEVICE_ERROR_CORRECTION_SUPPORT, CL_DEVICE_HOST_UNIFIED_MEMORY, CL_DEVICE_PARTITION_MAX_SUB_DEVICES})
    answers[what] = 0;
  return answers;
}

// Sizes, bit fields and pointers.
std::map<cl_device_info, std::uint64_t> wide_answers(const DeviceFacts& facts) {
  std::map<cl_device_info, std::uint64_t> answers{
      {CL_DEVICE_TYPE, CL_DEVICE_TYPE_GPU},
      {CL_DEVICE_PLATFORM, reinterpret_cast<std::uintptr_t>(the_platform())},
      {CL_DEVICE_MAX_WORK_GROUP_SIZE, facts.max_group_size},
      {CL_DEVICE_MAX_MEM_ALLOC_SIZE, facts.max_allocation_bytes},
      {CL_DEVICE_GLOBAL_MEM_SIZE, facts.memory_bytes},
      {CL_DEVICE_LOCAL_MEM_SIZE, facts.local_memory_bytes},
      {CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE, facts.limits.constant_bytes},
      {CL_DEVICE_MAX_PARAMETER_SIZE, facts.limits.parameter_bytes},
      {CL_DEVICE_SINGLE_FP_CONFIG, facts.limits.single_features},
      {CL_DEVICE_DOUBLE_FP_CONFIG, facts.fp64 ? facts.limits.double_features : 0},
      {CL_DEVICE_PROFILING_TIMER_RESOLUTION, 1000},
      {CL_DEVICE_EXECUTION_CAPABILITIES, CL_EXEC_KERNEL},
      {CL_DEVICE_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE},
      {CL_DEVICE_PRINTF_BUFFER_SIZE, 1 << 20}};
  for (const cl_device_info what :
       {CL_DEVICE_IMAGE2D_MAX_WIDTH, CL_DEVICE_IMAGE2D_MAX_HEIGHT, CL_DEVICE_IMAGE3D_MAX_WIDTH,
        CL_DEVICE_IMAGE3D_MAX_HEIGHT, CL_DEVICE_IMAGE3D_MAX_DEPTH, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE,
        CL_DEVICE_IMAGE_MAX_ARRAY_SIZE, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE, CL_DEVICE_HALF_FP_CONFIG,
        CL_DEVICE_PARENT_DEVICE, CL_DEVICE_PARTITION_PROPERTIES, CL_DEVICE_PARTITION_AFFINITY_DOMAIN,
        CL_DEVICE_PARTITION_TYPE})
    answers[what] = 0;
  return answers;
}

void device_info(cl_device_id device, cl_device_info what, std::size_t room, void* value, std::size_t* size) {
  check_device(device);
  const Backend& backend = Backend::get();
  const Answer answer{room, value, size};
  static const auto& narrow = *new auto(narrow_answers(backend.device));
  static const auto& wide = *new auto(wide_answers(backend.device));
  if (narrow.contains(what)) return answer.as<cl_uint>(static_cast<cl_uint>(narrow.at(what)));
  if (wide.contains(what)) return answer.as<cl_ulong>(wide.at(what));
  switch (what) {
    case CL_DEVICE_MAX_WORK_ITEM_SIZES: return answer.list(backend.device.max_local);

    case CL_DEVICE_NAME:
      return answer.text(fmt::format("clsel over {} device{}", backend.members, backend.members > 1 ? "s" : ""));
    case CL_DEVICE_VENDOR: return answer.text("clsel");
    case CL_DRIVER_VERSION: return answer.text(version());
    case CL_DEVICE_PROFILE: return answer.text("FULL_PROFILE");
    case CL_DEVICE_VERSION: return answer.text(version_text());
    case CL_DEVICE_OPENCL_C_VERSION: return answer.text("OpenCL C 1.2 ");
    case CL_DEVICE_EXTENSIONS: return answer.text(join(backend.device.extensions, " "));
    case CL_DEVICE_BUILT_IN_KERNELS: return answer.text("");
    default: throw Refusal{CL_INVALID_VALUE};
  }
}

void* extension_function(const char* name) {
  const std::string_view wanted = name != nullptr ? name : "";
  if (wanted == "clIcdGetPlatformIDsKHR") return reinterpret_cast<void*>(entry<platform_ids>);
  return wanted == "clGetPlatformInfo" ? reinterpret_cast<void*>(entry<platform_info>) : nullptr;
}

}  // namespace

cl_platform_id the_platform() {
  static Header header;
  return reinterpret_cast<cl_platform_id>(&header);
}

cl_device_id the_device() {
  static Header header;
  return reinterpret_cast<cl_device_id>(&header);
}

void check_devices(cl_uint count, const cl_device_id* devices) {
  require((count == 0) == (devices == nullptr));
  for (cl_device_id device : std::span(devices, count)) check_device(device);
}

void add_platform_entries(cl_icd_dispatch& table) {
  table.clGetPlatformIDs = entry<platform_ids>;
  table.clGetPlatformInfo = entry<platform_info>;
  table.clGetDeviceIDs = entry<device_ids>;
  table.clGetDeviceInfo = entry<device_info>;
  table.clRetainDevice = table.clReleaseDevice = entry<check_device>;
  table.clCreateSubDevices = [](auto...) { return CL_INVALID_VALUE; };
  table.clUnloadCompiler = [] { return CL_SUCCESS; };
  table.clUnloadPlatformCompiler = entry<check_platform>;
  table.clGetExtensionFunctionAddress = extension_function;
  table.clGetExtensionFunctionAddressForPlatform = [](cl_platform_id, const char* name) {
    return extension_function(name);
  };
}

}  // namespace clsel::icd
