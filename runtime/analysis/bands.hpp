#pragma once

// From the sites in one buffer to bands that hold them.

#include <optional>

#include "analysis/evaluator.hpp"

namespace clsel::analysis {

/// Layer i stays within `bounds`, and with a stride also within `span` bytes from origin + i * stride.
struct Cover {
  bool writes = false;
  ByteRange bounds;
  Wide origin = 0;
  Wide stride = 0;
  Wide span = 0;
  Wide pitch = 0;  ///< Not 0 for a tile. The rest is as in Band.
  Wide rows = 1;
  Wide cross_stride = 0;
  Wide left = 0;
  Wide right = 0;
};

/// A site whose offset counts from the start of the buffer, and the part of that which its argument has.
struct Placed {
  Site site;
  ByteRange limits;
};

/// All that the site may touch, given the facts.
Cover flat(const Placed& placed, const Facts& facts, Space& space);

/// For a launch in one piece: what it reads, and what it writes.
std::vector<Cover> cover_whole(const std::vector<Placed>& sites, Space& space);

/// For a launch that is cut along the atom `layer`. Nothing if a layer may touch what another writes.
std::optional<std::vector<Cover>> cover_layers(const std::vector<Placed>& sites, AtomId layer, Space& space);

}  // namespace clsel::analysis
