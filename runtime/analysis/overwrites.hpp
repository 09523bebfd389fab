#pragma once

#include "analysis/infer.hpp"

namespace clsel::analysis {

/// Gives the access `write` to each piece whose earlier contents the launch is proven not to need: it reads nothing of
/// that buffer, the layers' bands adjoin, and each layer stores to every byte of its own.
void find_overwrites(const KernelOutline& outline, const Launch& launch, Inferred& inferred);

}  // namespace clsel::analysis
