#pragma once

// From the sites in one buffer to tiles of a matrix that hold them.

#include "analysis/bands.hpp"

namespace clsel::analysis {

/// For a launch that is cut along the work-group ids `axes`, of which there are at most two: the split one, then the
/// cross one. Nothing if a work-group may touch what one with other ids along them writes. With fewer than two axes,
/// also nothing unless the sites leave gaps between their rows.
std::optional<std::vector<Cover>> cover_tiles(const std::vector<Placed>& sites, std::span<const AtomId> axes,
                                              Space& space);

}  // namespace clsel::analysis
