#pragma once

#include <span>

#include "md/atoms.hpp"

namespace md {

/// Computes the forces again on the host, in double precision and without `Cells`. Returns the worst atom's error as a
/// share of what single precision excuses.
double force_error(std::span<const Vector> positions, double cutoff, const Forces& forces);

}  // namespace md
