#pragma once

#include <optional>

#include "probes/rig.hpp"

namespace clsel::probes {

/// Whether the device's memory is the host's.
bool shares_host_memory(const Rig& rig);

/// Bytes that nobody uses at this moment. Nothing where the driver does not tell.
std::optional<std::uint64_t> free_memory(const Rig& rig);

}  // namespace clsel::probes
