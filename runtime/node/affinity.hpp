#pragma once

#include <span>

#include "model/device.hpp"

namespace clsel::node {

/// Binds this process to those of its cores that are nearest to the devices. It stays as it is if there are none, or
/// if a device has no PCI address.
void bind_near(std::span<const DeviceFacts> devices);

/// No cores leave it as it is. A forked child may call this.
void bind_to(std::span<const std::int32_t> cores);

/// This process's cores, divided among one process for each device. Cards get near ones, and CPU devices the rest. A
/// device for which none are left gets an empty list.
std::vector<std::vector<std::int32_t>> divide_cores(std::span<const DeviceFacts> devices);

}  // namespace clsel::node
