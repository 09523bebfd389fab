#include "api/loader.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <optional>

#include "api/local_node.hpp"
#include "opencl/drivers.hpp"

namespace clsel {
namespace {

namespace fs = std::filesystem;

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    set(value);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { set(old_ ? old_->c_str() : nullptr); }

 private:
  void set(const char* value) const { value != nullptr ? setenv(name_, value, 1) : unsetenv(name_); }
  const char* name_;
  std::optional<std::string> old_;
};

// Nothing where the process has no loader, and so no way to use a device either.
std::optional<std::vector<cl_platform_id>> loader_platforms() {
  void* loader = dlopen("libOpenCL.so.1", RTLD_LAZY);
  const auto list =
      reinterpret_cast<decltype(&clGetPlatformIDs)>(loader != nullptr ? dlsym(loader, "clGetPlatformIDs") : nullptr);
  if (list == nullptr) return std::nullopt;
  cl_uint count = 0;
  list(0, nullptr, &count);
  std::vector<cl_platform_id> platforms(count);
  if (count > 0) list(count, platforms.data(), nullptr);
  return platforms;
}

// A loader reads its list of drivers once, on first use, so it keeps this one when the environment is restored.
std::optional<std::vector<cl_platform_id>> loader_platforms_of(const std::vector<std::string>& drivers) {
  std::error_code ignored;
  std::string folder = fs::temp_directory_path(ignored) / "clsel-vendors-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    fail(Fault::failed, "cannot create {}, which would hide a faulty driver from the loader; check TMPDIR", folder);
  }
  for (std::size_t i = 0; i < drivers.size(); ++i)
    std::ofstream(fmt::format("{}/{:03}.icd", folder, i)) << drivers[i] << '\n';
  const ScopedVariable vendors("OCL_ICD_VENDORS", (folder + "/").c_str());
  const ScopedVariable filenames("OCL_ICD_FILENAMES", nullptr);
  auto platforms = loader_platforms();
  fs::remove_all(folder, ignored);
  return platforms;
}

}  // namespace

Inventory devices_for_program() {
  static std::mutex environment;
  const std::lock_guard lock(environment);
  const LocalInventory local = list_local_devices(Asking::in_process);
  const auto platforms = local.has_harmful_driver ? loader_platforms_of(local.safe_drivers) : loader_platforms();

  Inventory usable{{}, local.skipped};
  for (const DeviceFacts& device : local.devices) {
    try {
      cl_platform_id platform = cl::platform_of(open_device(device));
      if (platforms && std::ranges::count(*platforms, platform) == 0)
        fail(Fault::no_device, "the program's ICD loader does not offer it");
      usable.devices.push_back(device);
    } catch (const Error& error) {
      usable.skipped.push_back({device.driver, error.what(), device.host});
    }
  }
  return usable;
}

}  // namespace clsel
