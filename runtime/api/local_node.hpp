#pragma once

#include "protocol/messages.hpp"

namespace clsel {

/// A device that is silent for this long in a step of a probe or a health check has hung.
constexpr double probing_patience_seconds = 19;

struct LocalInventory : Inventory {
  std::vector<std::string> safe_drivers;  ///< Those that a loader can open without harm.
  bool has_harmful_driver = false;
};

/// When a driver that has behaved before is asked for its devices again.
enum class Asking {
  always,
  after_changes,  ///< Unless its cards would show a change by themselves, and have not.
  in_process,     ///< In this process, which will open it anyway.
};

/// Lists this process's devices. Each driver is first met in a child process of its own.
LocalInventory list_local_devices(Asking asking);

/// The devices of `clsel exec`'s lease. That command has met their drivers, so they are opened in this process.
Inventory list_leased_devices();

/// Stored, or from a child process.
ImageFormats local_image_formats(const DeviceFacts& device);

/// Times parameters of CLBlast, each in a child process, and stores the best for all devices of the model.
Tuned tune_local_device(Tune request);

/// What is stored, or else new from a child process. A device that is off limits is not opened.
Profile probe_local_device(const ProbeDevice& request);

}  // namespace clsel
