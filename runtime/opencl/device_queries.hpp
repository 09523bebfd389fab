#pragma once

// The numbers of clGetDeviceInfo that the virtual device takes from its members.

#include <span>

#include "model/device.hpp"
#include "opencl/cl.hpp"

namespace clsel {

// NVIDIA's own headers have these; Khronos' got them after Debian 12.
constexpr cl_device_info copy_engines_nv = 0x4007;
constexpr cl_device_info pci_bus_nv = 0x4008;
constexpr cl_device_info pci_slot_nv = 0x4009;
constexpr cl_device_info pci_domain_nv = 0x400A;

/// How the members' answers become one.
enum class Combine : std::uint8_t {
  least,
  greatest,
  common_bits,
  best,    ///< That of the best member, since programs only tune by it.
  agreed,  ///< 0 unless all are equal.
};

struct DeviceQuery {
  cl_device_info what = 0;
  std::size_t bytes = 0;
  Combine combine = Combine::least;
  std::string_view extension;  ///< That defines it; empty for the core.
};

std::span<const DeviceQuery> device_queries();

/// Those that the device answers.
std::vector<DeviceAnswer> ask_device_queries(cl_device_id device, const std::vector<std::string>& extensions);

}  // namespace clsel
