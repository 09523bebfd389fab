#include "probes/power.hpp"

#include <fstream>

#include "probes/nvml.hpp"

namespace clsel::probes {
namespace {

std::optional<PowerSensor> from_nvml(const DeviceFacts& device) {
  const std::optional<NvmlCard> found = find_nvml_card(device);
  if (!found) return std::nullopt;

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
  return PowerSensor{
      "NVML", [card = *found] {
        FieldValue value;
        const bool instant = card.call("nvmlDeviceGetFieldValues", card.handle, 1, &value) && value.status == 0;
        return instant || card.call("nvmlDeviceGetPowerUsage", card.handle, &value.milliwatts) ? value.milliwatts * 1e-3
                                                                                               : 0;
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
