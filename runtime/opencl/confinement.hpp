#pragma once

#include <optional>
#include <string>
#include <vector>

#include "opencl/cl.hpp"

namespace clsel {

/// The devices that `clsel exec` has given to this process. It travels in the environment.
struct Confinement {
  struct Member {
    std::string id;
    std::string driver;
    std::string listed_id;
  };
  std::string lease;
  bool shared = false;
  std::vector<Member> devices;  ///< Best first.

  std::vector<std::string> ids() const;
  /// Each once, in the devices' order.
  std::vector<std::string> drivers() const;
};

std::optional<Confinement> find_confinement();

/// Sets this process's environment so that every loader opens the driver `icd`, and no other. `vendors` is a folder
/// that names it, or empty.
void confine(const Confinement& confinement, const std::string& icd, const std::string& vendors);

/// Asks a confined driver for its hidden devices too, since ids depend on their order.
constexpr cl_device_type hidden_devices_too = cl_device_type{1} << 61U;

}  // namespace clsel
