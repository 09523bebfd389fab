#pragma once

#include <span>
#include <vector>

#include "model/device.hpp"

namespace clsel {

/// The host cores that a device competes for.
struct CoreUse {
  std::size_t pool = 0;     ///< Equal for devices whose processes may meet on a core.
  double kernel_share = 0;  ///< The part of the pool that a running kernel takes. 0 unless the device is a CPU.
  double feed_share = 0;    ///< The part that its staging threads take while they copy. 0 for a CPU.
};

/// Whether kernels on both would only slow each other down.
bool compete(const CoreUse& a, const CoreUse& b);

std::vector<CoreUse> core_use(std::span<const Device> devices);

}  // namespace clsel
