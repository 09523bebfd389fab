#pragma once

#include "protocol/messages.hpp"

namespace clsel {

struct LocalInventory : Inventory {
  std::vector<std::string> safe_drivers;  ///< Those that a loader can open without harm.
  bool has_harmful_driver = false;
};

/// Lists this process's devices. Each driver is met in a child process of its own. With `use_stored`, that is
/// skipped for a driver that behaved before, since the last boot, as the same file and in the same environment.
LocalInventory list_local_devices(bool use_stored);

/// The devices of `clsel exec`'s lease. That command has met their drivers, so they are opened in this process.
Inventory list_leased_devices();

/// Stored, or from a child process.
ImageFormats local_image_formats(const DeviceFacts& device);

/// A stored profile, or a new one from a child process. Without either, it has no times.
Profile probe_local_device(const ProbeDevice& request);

}  // namespace clsel
