#pragma once

#include <span>

#include "model/device.hpp"

namespace clsel::node {

/// Binds this process to those of its cores that are nearest to the devices. It stays as it is if there are none, or
/// if a device has no PCI address.
void bind_near(std::span<const DeviceFacts> devices);

}  // namespace clsel::node
