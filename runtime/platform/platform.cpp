#include "platform/backend.hpp"

namespace clsel::icd {
namespace {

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
    case CL_PLATFORM_EXTENSIONS_WITH_VERSION: return answer.list(with_versions({"cl_khr_icd"}));
    case CL_PLATFORM_NUMERIC_VERSION: return answer.as<cl_version>(opencl_version);
    case CL_PLATFORM_HOST_TIMER_RESOLUTION: return answer.as<cl_ulong>(0);
    default: throw Refusal{CL_INVALID_VALUE};
  }
}

void device_ids(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id* devices, cl_uint* count) {
  check_platform(platform);
  constexpr cl_device_type kinds = CL_DEVICE_TYPE_DEFAULT | CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU |
                                   CL_DEVICE_TYPE_ACCELERATOR | CL_DEVICE_TYPE_CUSTOM;
  require(type == CL_DEVICE_TYPE_ALL || (type != 0 && (type & ~kinds) == 0), CL_INVALID_DEVICE_TYPE);
  require(devices != nullptr ? room > 0 : count != nullptr);
  const bool may_find = (type & (CL_DEVICE_TYPE_DEFAULT | CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_CPU)) != 0;
  const bool found = may_find && Backend::find() != nullptr && Backend::get().offer_as(type);
  if (count != nullptr) *count = found ? 1 : 0;
  require(found, CL_DEVICE_NOT_FOUND);
  if (devices != nullptr) *devices = the_device();
}

void device_info(cl_device_id device, cl_device_info what, std::size_t room, void* value, std::size_t* size) {
  check_device(device);
  if (what == CL_DEVICE_TYPE) return Answer{room, value, size}.as<cl_device_type>(Backend::get().type);
  Backend::get().device.answer(what, {room, value, size});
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
