#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/device.hpp"

namespace clsel {

/// What a device must offer to be ranked at all.
struct Requirements {
  bool fp64 = false;
  double memory_bytes = 0;
  std::vector<std::string> extensions;
  std::vector<DeviceType> types;     ///< Any of them.
  std::vector<std::string> vendors;  ///< Any of them.
};

/// Reads a list such as "fp64,memory=4G,extension=cl_khr_fp16,type=gpu,vendor=amd".
Requirements parse_requirements(std::string_view list);

/// The first requirement that the device misses.
std::optional<std::string> why_unmet(const Requirements& requirements, const DeviceFacts& device);

/// Marks the devices that a list of ids, indices and parts of names means. An entry that means none is an error.
std::vector<bool> find_named(std::string_view list, std::span<const Device> devices);

}  // namespace clsel
