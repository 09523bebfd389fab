#pragma once

// Holds what single work-items do against a launch's declarations, without running it.

#include <set>

#include "check/declarations.hpp"
#include "check/walker.hpp"

namespace clsel::checks {

/// Buffers, by the positions of their first arguments.
using Positions = std::set<std::size_t>;

struct Inspection {
  std::optional<Mistake> mistake;  ///< It is certain.
  Positions doubts;                ///< Their declarations could be wrong in the work-items that were followed.
  bool complete = false;           ///< All work-items were.
  bool key_layers_done = false;    ///< Those at the ends of the launch and of its buffers, and two between.
  std::uint64_t steps = 0;
};

/// Follows a few work-items at the corners of the launch and of some of its layers.
Inspection inspect_corners(const KernelOutline& outline, const Launch& launch);

enum class Layers : std::uint8_t { key, many };

/// Follows all work-items of some layers, for these buffers.
Inspection inspect(const KernelOutline& outline, const Launch& launch, const analysis::Tables& tables,
                   const Positions& buffers, Layers layers);

/// By how many elements the argument's first access moves from one id to the next, or 0.
std::uint64_t likely_slice(const KernelOutline& outline, const Launch& launch, std::size_t position);

}  // namespace clsel::checks
