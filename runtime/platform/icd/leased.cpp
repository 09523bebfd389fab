// The driver that `clsel exec` gives to loaders. It hands out the real drivers' own platforms, so programs run at full
// speed and keep all extensions. To hide devices it replaces two entries of those drivers' dispatch tables. Platforms
// of its own would not do, since a device names its real platform, and some drivers check their objects' tables.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>

#include "node/convoy.hpp"
#include "opencl/confinement.hpp"
#include "opencl/drivers.hpp"

namespace clsel {
namespace {

struct Shown {
  std::vector<cl_platform_id> platforms;
  Confinement confinement;
  std::map<const cl_icd_dispatch*, cl_icd_dispatch> originals;
  std::optional<node::Turnstile> turnstile;
};

// Programs make OpenCL calls from their exit handlers.
Shown& shown = *new Shown;

template <class Object>
const cl_icd_dispatch& original(Object* object) {
  const auto found = shown.originals.find(&cl::api(object));
  return found != shown.originals.end() ? found->second : cl::api(object);
}

// While it is set, the drivers' own lists are wanted.
thread_local bool opening = false;

// A driver starts its threads when it lists devices, and a program may fork until it asks for one.
const std::vector<cl_device_id>& leased_devices() {
  static const auto& devices = *new auto([] {
    std::vector<cl_device_id> opened;
    opening = true;
    try {
      for (const auto& [id, driver, listed_id] : shown.confinement.devices)
        opened.push_back(open_device({.id = id, .listed_id = listed_id, .driver = driver}));
    } catch (const std::exception& error) {
      fmt::print(stderr, "clsel exec: {}\n", error.what());
      opened.clear();
    }
    opening = false;
    return opened;
  }());
  return devices;
}

std::vector<cl_device_id> devices_of(cl_platform_id platform, cl_device_type type) {
  std::vector<cl_device_id> found;
  for (cl_device_id device : leased_devices()) {
    const cl_device_type own = cl::number_from<cl_device_type>(cl::about(device, CL_DEVICE_TYPE));
    const bool is_default = (type & CL_DEVICE_TYPE_DEFAULT) != 0 && found.empty();
    if (cl::platform_of(device) == platform && (is_default || (type & own & ~CL_DEVICE_TYPE_DEFAULT) != 0))
      found.push_back(device);
  }
  return found;
}

cl_int device_ids(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id* devices, cl_uint* count) {
  if (platform == nullptr) platform = shown.platforms.front();
  const auto list = original(platform).clGetDeviceIDs;
  if (type == hidden_devices_too || opening) return list(platform, CL_DEVICE_TYPE_ALL, room, devices, count);
  // The driver judges the arguments.
  std::vector<cl_device_id> scratch(std::clamp(room, 1U, 1024U));
  cl_uint all = 0;
  const cl_int status = list(platform, type, std::min(room, 1024U), devices != nullptr ? scratch.data() : nullptr,
                             count != nullptr ? &all : nullptr);
  if (status != CL_SUCCESS && status != CL_DEVICE_NOT_FOUND) return status;
  const std::vector<cl_device_id> found = devices_of(platform, type);
  if (count != nullptr) *count = static_cast<cl_uint>(found.size());
  if (devices != nullptr) std::copy_n(found.begin(), std::min<std::size_t>(room, found.size()), devices);
  return found.empty() ? CL_DEVICE_NOT_FOUND : CL_SUCCESS;
}

cl_context context_from_type(const cl_context_properties* properties, cl_device_type type,
                             void(CL_CALLBACK* notify)(const char*, const void*, std::size_t, void*), void* data,
                             cl_int* error) {
  cl_platform_id platform = shown.platforms.front();
  for (const cl_context_properties* entry = properties; entry != nullptr && *entry != 0; entry += 2) {
    if (*entry == CL_CONTEXT_PLATFORM && entry[1] != 0) std::memcpy(&platform, &entry[1], sizeof entry[1]);
  }
  cl_uint count = 0;
  const cl_int status = device_ids(platform, type, 0, nullptr, &count);
  if (status == CL_SUCCESS)
    return cl::api(platform).clCreateContext(properties, count, devices_of(platform, type).data(), notify, data, error);
  if (error != nullptr) *error = status;
  return nullptr;
}

cl_int launch_in_turn(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const std::size_t* offset,
                      const std::size_t* global, const std::size_t* local, cl_uint waits, const cl_event* list,
                      cl_event* event) {
  shown.turnstile->pass();
  return original(queue).clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, waits, list, event);
}

// Under cl_khr_icd 2.0, a loader makes a table of its own by asking for each function.
void* function_for(cl_platform_id platform, const char* name) {
  if (std::strcmp(name, "clGetDeviceIDs") == 0) return reinterpret_cast<void*>(device_ids);
  if (std::strcmp(name, "clCreateContextFromType") == 0) return reinterpret_cast<void*>(context_from_type);
  if (std::strcmp(name, "clEnqueueNDRangeKernel") == 0 && shown.turnstile)
    return reinterpret_cast<void*>(launch_in_turn);
  void* own = cl::api(platform).clGetExtensionFunctionAddress("clIcdGetFunctionAddressForPlatformKHR");
  return reinterpret_cast<decltype(&function_for)>(own)(platform, name);
}

cl_int set_dispatch_data(cl_platform_id platform, void* data) {
  void* own = cl::api(platform).clGetExtensionFunctionAddress("clIcdSetPlatformDispatchDataKHR");
  return reinterpret_cast<decltype(&set_dispatch_data)>(own)(platform, data);
}

// A table may lie in memory that the dynamic linker has made read-only.
bool is_writable(std::uintptr_t address) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (address < std::stoull(line.substr(line.find('-') + 1), nullptr, 16)) return line[line.find(' ') + 2] == 'w';
  }
  return true;
}

template <class Entry>
void replace(const Entry& entry, std::type_identity_t<Entry> replacement) {
  auto* bytes = reinterpret_cast<char*>(const_cast<Entry*>(&entry));
  const auto address = reinterpret_cast<std::uintptr_t>(bytes);
  char* page = bytes - address % static_cast<std::uintptr_t>(getpagesize());
  const bool writable = is_writable(address);
  if (!writable && mprotect(page, 1, PROT_READ | PROT_WRITE) != 0)
    fail(Fault::failed, "cannot hide the other devices of a driver: {}", std::strerror(errno));
  const_cast<Entry&>(entry) = replacement;
  if (!writable) mprotect(page, 1, PROT_READ);
}

void start() {
  const Confinement& confinement = shown.confinement = find_confinement().value_or(Confinement{});
  for (const std::string& driver : confinement.drivers()) {
    for (cl_platform_id platform : open_platforms(driver)) {
      shown.platforms.push_back(platform);
      shown.originals.try_emplace(&cl::api(platform), cl::api(platform));
    }
  }
  if (confinement.shared) shown.turnstile.emplace(confinement.ids());
  for (const auto& [table, before] : shown.originals) {
    replace(table->clGetDeviceIDs, device_ids);
    replace(table->clCreateContextFromType, context_from_type);
    if (shown.turnstile) replace(table->clEnqueueNDRangeKernel, launch_in_turn);
  }
}

cl_int platform_ids(cl_uint room, cl_platform_id* platforms, cl_uint* count) {
  [[maybe_unused]] static const bool started = [] {
    try {
      start();
    } catch (const std::exception& error) {
      // OpenCL has no other way to say why there is no platform.
      fmt::print(stderr, "clsel exec: {}\n", error.what());
      shown.platforms.clear();
    }
    return true;
  }();
  if (count != nullptr) *count = static_cast<cl_uint>(shown.platforms.size());
  if (platforms != nullptr)
    std::copy_n(shown.platforms.begin(), std::min<std::size_t>(room, shown.platforms.size()), platforms);
  return shown.platforms.empty() ? CL_PLATFORM_NOT_FOUND_KHR : CL_SUCCESS;
}

cl_int platform_info(cl_platform_id platform, cl_platform_info what, std::size_t room, void* value, std::size_t* size) {
  return cl::about(platform, what)(room, value, size);
}

}  // namespace
}  // namespace clsel

extern "C" __attribute__((visibility("default"))) void* clGetExtensionFunctionAddress(const char* func_name) {
  using namespace clsel;
  if (std::strcmp(func_name, "clIcdGetPlatformIDsKHR") == 0) return reinterpret_cast<void*>(platform_ids);
  if (std::strcmp(func_name, "clGetPlatformInfo") == 0) return reinterpret_cast<void*>(platform_info);
  if (std::strcmp(func_name, "clIcdGetFunctionAddressForPlatformKHR") == 0)
    return reinterpret_cast<void*>(function_for);
  if (std::strcmp(func_name, "clIcdSetPlatformDispatchDataKHR") == 0) return reinterpret_cast<void*>(set_dispatch_data);
  for (cl_platform_id platform : shown.platforms) {
    const auto lookup = cl::api(platform).clGetExtensionFunctionAddress;
    if (void* found = lookup != nullptr ? lookup(func_name) : nullptr) return found;
  }
  return nullptr;
}
