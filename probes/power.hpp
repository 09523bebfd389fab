#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "model/device.hpp"

namespace clsel::probes {

struct PowerSensor {
  std::string source;
  std::function<double()> watts;  ///< 0 when a reading fails.
};

/// The card's own sensor, by its PCI address, through NVML or hwmon.
std::optional<PowerSensor> find_power_sensor(const DeviceFacts& device,
                                             const std::filesystem::path& pci_folder = "/sys/bus/pci/devices");

}  // namespace clsel::probes
