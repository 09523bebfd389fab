#pragma once

// For a buffer in which work-groups may meet: how the private copies of chunks become one result.

#include "analysis/bands.hpp"

namespace clsel::analysis {

struct Sharing {
  struct Part {
    Cover cover;
    Access access = Access::read;
    ElementType type = ElementType::opaque;  ///< Of a reduction.
    std::uint8_t unit = 0;                   ///< Of a merge.
  };

  std::vector<Part> parts;  ///< Those that write have different bytes, unless they are merges of one unit.
  std::vector<Reason> obstacles;
  /// Why some part is exclusive although it has no atomics. That is worth a try only where the launch speculates
  /// anyway.
  std::vector<Reason> doubts;
  std::vector<const Touch*> watched;  ///< The atomics that only one chunk may reach.
};

/// For a launch that is cut along the atom `layer`. `fences` is the kernel's.
Sharing share(const std::vector<Placed>& sites, bool fences, AtomId layer, Space& space);

/// The cause is about the touch's argument, whose position takes the place of {}.
Reason reason_at(const Touch& touch, std::string_view cause, std::string advice);

}  // namespace clsel::analysis
