#pragma once

#include "engine/kernel_state.hpp"
#include "engine/memories.hpp"
#include "schedule/policy.hpp"

namespace clsel {

/// Tells a policy what a launch, cut into `layers`, would cost on one device, given where its data lies now.
Candidate describe_candidate(const Launch& launch, std::uint64_t layers, DeviceId device, const KernelState& kernel,
                             const Roster& roster, const Memories& memories);

/// Transfers below this size gain nothing from being overlapped with kernels.
constexpr double least_streamed_bytes = 4 << 20;

}  // namespace clsel
