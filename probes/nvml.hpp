#pragma once

#include <dlfcn.h>

#include <optional>

#include "model/device.hpp"
#include "model/text.hpp"

namespace clsel::probes {

/// A card as NVIDIA's management library knows it. The library stays loaded, since probes run in a short-lived process.
struct NvmlCard {
  void* library = nullptr;
  void* handle = nullptr;

  /// Whether the library has the function, and it succeeds.
  template <class... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
    return function != nullptr && function(arguments...) == 0;
  }
};

inline std::optional<NvmlCard> find_nvml_card(const DeviceFacts& device) {
  if (device.pci.empty() || !contains_ignoring_case(device.vendor, "nvidia")) return std::nullopt;
  NvmlCard card{dlopen("libnvidia-ml.so.1", RTLD_LAZY)};
  const bool found = card.library != nullptr && card.call("nvmlInit_v2") &&
                     card.call("nvmlDeviceGetHandleByPciBusId_v2", device.pci.c_str(), &card.handle);
  return found ? std::optional(card) : std::nullopt;
}

}  // namespace clsel::probes
