#pragma once

#include "model/device.hpp"
#include "model/kernel.hpp"
#include "model/launch.hpp"

namespace clsel {

struct ParameterType {
  ElementType lane = ElementType::opaque;
  std::uint64_t lanes = 1;
};

/// "float4*" has four float lanes. Typedefs and structs stay opaque.
ParameterType type_of(const Parameter& parameter);

/// Rejects a launch that contradicts itself. It needs no device.
void check_launch(const Launch& launch);

/// The size of a scalar or vector parameter; 0 for a struct or a typedef.
std::uint64_t scalar_bytes(const Parameter& parameter);
/// A sampler behind a typedef looks like a struct. Where the driver tells no type, images and samplers look like
/// anything.
bool may_be(const Parameter& parameter, ParameterKind kind);

/// Rejects arguments that contradict the kernel's parameters.
void check_arguments(const Launch& launch, const KernelSignature& signature);

/// Gives the launch the one local size that all its chunks use, at most `limits` along each dimension and
/// `max_group_size` in all. It divides the global size unless the kernel cannot tell.
void settle_local_size(Launch& launch, const KernelSignature& signature, const Sizes& limits,
                       std::uint64_t max_group_size);

/// Why a device cannot run the launch, or nothing when it can. `signature` is null until the device has built it.
/// The kernel's own work-group limit does not count: NVIDIA and Mesa report less than they run.
std::optional<std::string> why_unfit(const Launch& launch, const DeviceFacts& device, const KernelSignature* signature);

}  // namespace clsel
