#pragma once

// Bounds that follow from the contents of read-only tables, as those of a sparse matrix's rows do.

#include <set>

#include "analysis/bands.hpp"

namespace clsel::analysis {

/// The parameters whose contents decide where the sites lie, or how long the loops around them go on.
std::set<std::uint32_t> tables_behind(const std::vector<Placed>& sites, const KernelOutline& outline);

/// What the sites may write, and what they may read.
struct TableCovers {
  LayerBounds writes;
  LayerBounds reads;

  LayerBounds both() const;
};

/// For a launch that is cut along the atom `layer`. Few layers get an entry each if `exact`.
TableCovers cover_by_tables(const std::vector<Placed>& sites, AtomId layer, bool exact, const Evaluator& evaluator,
                            Space& space);

/// Whether each layer's bytes lie behind those of all earlier ones.
bool keeps_apart(const LayerBounds& bounds);

}  // namespace clsel::analysis
