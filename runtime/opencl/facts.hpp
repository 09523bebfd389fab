#pragma once

#include <span>
#include <string>
#include <vector>

#include "model/device.hpp"
#include "opencl/cl.hpp"

namespace clsel {

std::string host_name();

/// The cores that this process may use.
std::vector<std::int32_t> allowed_cores();

/// Asks all devices of one driver about themselves, and gives each its id.
std::vector<DeviceFacts> describe_devices(std::span<const cl_device_id> devices, const std::string& driver);

}  // namespace clsel
