#pragma once

#include "engine/kernel_state.hpp"
#include "engine/memories.hpp"
#include "schedule/policy.hpp"

namespace clsel {

/// Tells a policy what the layers of `part` would cost on one device, given where their data lies now. Unless the
/// launch may be `cut`, they count as one layer.
Candidate describe_candidate(const Launch& launch, Chunk part, bool cut, DeviceId device, const Lodgings& lodgings,
                             const KernelState& kernel, const Roster& roster, const Memories& memories);

/// Bytes a second between a device and the head.
double rate_to_head(const Device& device);

/// Transfers below this size gain nothing from being overlapped with kernels.
constexpr double least_streamed_bytes = 4 << 20;

}  // namespace clsel
