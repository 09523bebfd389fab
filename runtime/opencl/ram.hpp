#pragma once

#include <optional>

#include "model/device.hpp"

namespace clsel {

/// This process's. CLSEL_MEMORY takes the place of its cgroup's limit.
RamLimits ram_limits();

/// The bytes that it could take at this moment.
std::optional<std::uint64_t> free_ram_bytes();

}  // namespace clsel
