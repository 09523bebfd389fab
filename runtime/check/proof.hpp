#pragma once

#include "check/inspection.hpp"

namespace clsel::checks {

/// The declared buffers of which inference cannot show that the kernel keeps to what is declared.
Positions unproven_by_inference(const KernelOutline& outline, const Launch& launch);

/// Whether the buffer's stores lie on a line through the ids, under the same guards, which only cut off its ends. Where
/// the first and the last layer of such a buffer have no gap, no layer has.
bool is_written_regularly(const KernelOutline& outline, const Launch& launch, std::size_t position);

/// Whether the kernel has a store to the buffer, through any argument.
bool may_write(const KernelOutline& outline, const Launch& launch, std::size_t position);

}  // namespace clsel::checks
