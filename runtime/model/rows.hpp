#pragma once

#include <span>

#include "model/launch.hpp"

namespace clsel {

/// The bytes that each layer has of an argument with a table of row starts. Rejects a table that descends, unless it
/// is only `provisional`.
LayerBounds bounds_from_rows(const BufferArgument& argument, const NdRange& range, std::span<const std::byte> table,
                             bool provisional);

}  // namespace clsel
