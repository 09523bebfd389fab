#include "opencl/drivers.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <mutex>

#include "opencl/confinement.hpp"
#include "opencl/facts.hpp"

namespace clsel {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view pocl_advice =
    "; that happens when it cannot write its cache in the home folder, so set POCL_CACHE_DIR to a folder of yours";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string masks_in_force() {
  std::string text;
  for (const char* mask : {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"}) {
    if (const char* value = std::getenv(mask)) text += fmt::format("; {} is \"{}\"", mask, value);
  }
  return text;
}

std::vector<std::string> process_file(pid_t pid, const char* name, char separator) {
  std::ifstream stream(fmt::format("/proc/{}/{}", pid, name));
  std::vector<std::string> entries;
  for (std::string entry; std::getline(stream, entry, separator);) entries.push_back(entry);
  return entries;
}

pid_t parent_of(pid_t pid) {
  for (const std::string& line : process_file(pid, "status", '\n')) {
    if (line.starts_with("PPid:")) return std::stoi(line.substr(5));
  }
  return 0;
}

// The CUDA toolkit's loader cuts OCL_ICD_FILENAMES at its colons in place, which leaves only the first driver in the
// variable. That happens in a program that has used the loader, and in mpirun, whose ranks inherit the stump. The
// other names still follow it in the environment of the process that was cut, as entries without a "=".
std::vector<std::string> named_libraries() {
  const std::string name = "OCL_ICD_FILENAMES=";
  const std::string value = variable("OCL_ICD_FILENAMES");
  std::vector<std::string> libraries = split(value, ':');
  const int generations = variable("OMPI_COMM_WORLD_SIZE").empty() ? 1 : 4;
  pid_t pid = getpid();
  for (int i = 0; i < generations && libraries.size() == 1; ++i, pid = parent_of(pid)) {
    const auto sets_it = [&](const std::string& word) { return word.find(name) != std::string::npos; };
    if (i > 0 && std::ranges::any_of(process_file(pid, "cmdline", '\0'), sets_it)) break;
    const std::vector<std::string> entries = process_file(pid, "environ", '\0');
    auto entry = std::ranges::find(entries, name + value);
    if (entry == entries.end()) break;
    while (++entry != entries.end() && entry->find('=') == std::string::npos) libraries.push_back(*entry);
  }
  return libraries;
}

void add_library(DriverList& list, std::string_view library) {
  if (!library.empty() && std::ranges::count(list.libraries, library) == 0) list.libraries.emplace_back(library);
}

void add_icd_file(DriverList& list, const fs::path& file) {
  std::ifstream stream(file);
  std::string line;
  std::getline(stream, line);
  if (!trim(line).empty()) return add_library(list, trim(line));
  list.skipped.push_back({file, stream.is_open() ? "the file is empty" : "the file cannot be read", host_name()});
}

void add_folder(DriverList& list, const fs::path& folder, bool subfolders) {
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) files.push_back(entry.path());
  std::ranges::sort(files);
  for (const fs::path& file : files) {
    if (file.extension() == ".icd") add_icd_file(list, file);
    if (file.extension() != ".icd" && subfolders && fs::is_directory(file, ignored)) add_folder(list, file, false);
  }
}

// Two names for one library must lead to the same ids.
std::string real_path(void* handle, const std::string& library) {
  const link_map* map = nullptr;
  std::error_code error;
  const fs::path path = fs::canonical(dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : library, error);
  return error ? library : path.string();
}

// Loaders start drivers one at a time, and drivers rely on that.
std::mutex starting;

void* load(const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) fail(Fault::no_device, "it cannot be loaded: {}", dlerror());
  return handle;
}

// Under cl_khr_icd 2.0, a loader calls through a table that it has given to the platform, and objects inherit that when
// they are made. clsel's objects may be older than the loader's start, and CLBlast passes them to the loader. Until
// then the driver's own table serves, which has the same layout.
void prepare_for_loaders(cl_platform_id platform, void* set_dispatch_data) {
  constexpr std::intptr_t icd2_tag = 0x4F50454E434C3331;
  const cl_icd_dispatch& table = cl::api(platform);
  if (reinterpret_cast<std::intptr_t>(table.clGetPlatformIDs) != icd2_tag) return;
  if (table.clGetDeviceIDs == nullptr || set_dispatch_data == nullptr)
    fail(Fault::no_device, "it follows cl_khr_icd 2.0 without a dispatch table of its own, which clsel needs");
  if (reinterpret_cast<void* const*>(platform)[1] == nullptr)
    reinterpret_cast<cl_int (*)(cl_platform_id, const void*)>(set_dispatch_data)(platform, &table);
}

std::vector<cl_platform_id> platforms_of(void* handle) {
  using Lookup = void*(CL_API_CALL*)(const char*);
  const auto lookup = reinterpret_cast<Lookup>(dlsym(handle, "clGetExtensionFunctionAddress"));
  const auto find = [&](const char* name) {
    void* found = lookup != nullptr ? lookup(name) : nullptr;
    return found != nullptr ? found : dlsym(handle, name);
  };
  void* entry = find("clIcdGetPlatformIDsKHR");
  if (entry == nullptr) fail(Fault::no_device, "it is not an OpenCL driver: it lacks clIcdGetPlatformIDsKHR");
  const auto list = reinterpret_cast<clIcdGetPlatformIDsKHR_fn>(entry);
  cl_uint count = 0;
  const cl_int status = list(0, nullptr, &count);
  if (status != CL_PLATFORM_NOT_FOUND_KHR) cl::check(status, "clIcdGetPlatformIDsKHR");
  if (count == 0) fail(Fault::no_device, "it has no platform");
  std::vector<cl_platform_id> platforms(count);
  cl::check(list(count, platforms.data(), nullptr), "clIcdGetPlatformIDsKHR");
  std::erase(platforms, nullptr);
  for (cl_platform_id platform : platforms) prepare_for_loaders(platform, find("clIcdSetPlatformDispatchDataKHR"));
  return platforms;
}

std::vector<cl_device_id> devices_of(cl_platform_id platform) {
  const auto list = cl::api(platform).clGetDeviceIDs;
  cl_uint count = 0;
  const bool hides =
      find_confinement() && list(platform, hidden_devices_too, 0, nullptr, &count) == CL_SUCCESS && count > 0;
  const cl_device_type type = hides ? hidden_devices_too : CL_DEVICE_TYPE_ALL;
  const cl_int status = list(platform, type, 0, nullptr, &count);
  if (status == CL_DEVICE_NOT_FOUND) return {};
  cl::check(status, "clGetDeviceIDs");
  std::vector<cl_device_id> devices(count);
  if (count > 0) cl::check(list(platform, type, count, devices.data(), nullptr), "clGetDeviceIDs");
  return devices;
}

}  // namespace

DriverList installed_drivers() {
  if (const auto confinement = find_confinement()) return {confinement->drivers()};
  DriverList list;
  for (const std::string& library : named_libraries()) add_library(list, library);
  const std::string usual = variable("OPENCL_VENDOR_PATH");
  const fs::path folder = usual.empty() ? "/etc/OpenCL/vendors" : usual;
  const std::string vendors = variable("OCL_ICD_VENDORS");
  std::error_code ignored;
  if (vendors.empty() || fs::is_directory(vendors, ignored)) {
    add_folder(list, vendors.empty() ? folder : fs::path(vendors), false);
    // conda's loader has this folder compiled in.
    if (const std::string conda = variable("CONDA_PREFIX"); !conda.empty() && vendors.empty() && usual.empty())
      add_folder(list, fs::path(conda) / "etc/OpenCL/vendors", true);
  } else if (vendors.ends_with(".icd")) {
    const bool in_folder = vendors.find('/') == std::string::npos && fs::exists(folder / vendors, ignored);
    add_icd_file(list, in_folder ? folder / vendors : fs::path(vendors));
  } else if (vendors.find('/') != std::string::npos && !fs::exists(vendors, ignored)) {
    list.skipped.push_back({vendors, "OCL_ICD_VENDORS names it, but it does not exist", host_name()});
  } else {
    add_library(list, vendors);
  }
  return list;
}

std::vector<cl_platform_id> open_platforms(const std::string& library) {
  const std::lock_guard lock(starting);
  return platforms_of(load(library));
}

std::vector<OpenDevice> open_driver(const std::string& library, std::vector<Skipped>* skipped) {
  const std::lock_guard lock(starting);
  void* handle = load(library);
  std::vector<cl_device_id> handles;
  std::vector<std::string> names;
  std::vector<std::string> faults;
  for (cl_platform_id platform : platforms_of(handle)) {
    names.push_back(cl::text_from(cl::about(platform, CL_PLATFORM_NAME)));
    try {
      for (cl_device_id device : devices_of(platform)) {
        const bool answers =
            device != nullptr && cl::number_from<cl_device_type>(cl::about(device, CL_DEVICE_TYPE)) != 0;
        answers ? handles.push_back(device) : void(faults.emplace_back("an entry in its list of devices is no device"));
      }
    } catch (const Error& error) {
      faults.emplace_back(error.what());
    }
  }
  if (handles.empty() && !faults.empty()) throw Error(Fault::no_device, faults.front());
  if (handles.empty()) {
    fail(Fault::no_device, "its platform {} has no device{}", join(names, ", "),
         std::ranges::count(names, pocl_platform) > 0 ? std::string(pocl_advice) : masks_in_force());
  }
  for (std::size_t i = 0; i < faults.size() && skipped != nullptr; ++i)
    skipped->push_back({library, faults[i], host_name()});
  const std::vector<DeviceFacts> facts = describe_devices(handles, real_path(handle, library));
  std::vector<OpenDevice> devices;
  for (std::size_t i = 0; i < handles.size(); ++i) devices.push_back({facts[i], handles[i]});
  return devices;
}

Inventory list_driver(const std::string& library) {
  Inventory inventory;
  try {
    for (const OpenDevice& device : open_driver(library, &inventory.skipped)) inventory.devices.push_back(device.facts);
  } catch (const Error& error) {
    inventory.skipped.push_back({library, error.what(), host_name()});
  }
  return inventory;
}

cl_device_id open_device(const DeviceFacts& facts) {
  for (const OpenDevice& device : open_driver(facts.driver)) {
    if (device.facts.id == id_in_driver(facts)) return device.handle;
  }
  fail(Fault::failed, "the driver {} no longer offers the device", facts.driver);
}

}  // namespace clsel
