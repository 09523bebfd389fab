#include "probes/power.hpp"

#include <dlfcn.h>

#include <fstream>

#include "model/text.hpp"

namespace clsel::probes {
namespace {

// NVML's calls return 0 for success. The library stays loaded, since probes run in a short-lived process.
std::optional<PowerSensor> from_nvml(const DeviceFacts& device) {
  if (!contains_ignoring_case(device.vendor, "nvidia")) return std::nullopt;
  void* library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  if (library == nullptr) return std::nullopt;
  const auto start = reinterpret_cast<int (*)()>(dlsym(library, "nvmlInit_v2"));
  const auto find = reinterpret_cast<int (*)(const char*, void**)>(dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2"));
  const auto usage = reinterpret_cast<int (*)(void*, unsigned*)>(dlsym(library, "nvmlDeviceGetPowerUsage"));
  void* card = nullptr;
  if (!start || !find || !usage || start() != 0 || find(device.pci.c_str(), &card) != 0) return std::nullopt;

  // On recent cards nvmlDeviceGetPowerUsage averages over a whole second; this field does not.
  struct FieldValue {      // nvmlFieldValue_t
    unsigned field = 186;  // NVML_FI_DEV_POWER_INSTANT
    unsigned scope = 0;
    long long timestamp = 0;
    long long latency = 0;
    int type = 0;
    int status = -1;
    alignas(8) unsigned milliwatts = 0;
  };
  const auto fields = reinterpret_cast<int (*)(void*, int, FieldValue*)>(dlsym(library, "nvmlDeviceGetFieldValues"));
  return PowerSensor{"NVML", [=] {
                       FieldValue value;
                       const bool instant = fields != nullptr && fields(card, 1, &value) == 0 && value.status == 0;
                       return instant || usage(card, &value.milliwatts) == 0 ? value.milliwatts * 1e-3 : 0;
                     }};
}

std::optional<PowerSensor> from_hwmon(const std::filesystem::path& card) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(card / "hwmon", ignored)) {
    for (const char* name : {"power1_input", "power1_average"}) {
      const auto watts = [file = entry.path() / name] {
        double microwatts = 0;
        std::ifstream(file) >> microwatts;
        return microwatts * 1e-6;
      };
      if (watts() > 0) return PowerSensor{"hwmon", watts};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<PowerSensor> find_power_sensor(const DeviceFacts& device, const std::filesystem::path& pci_folder) {
  if (device.pci.empty()) return std::nullopt;
  auto sensor = from_nvml(device);
  return sensor ? sensor : from_hwmon(pci_folder / device.pci);
}

}  // namespace clsel::probes
