#pragma once

// Matrix products and triangular systems as launches. A work-group stands for a tile of the result.

#include "model/kernel.hpp"
#include "model/launch.hpp"
#include "model/matrix.hpp"

namespace clsel {

using Gemm = Product<BufferRef>;
using Trsm = TriangularSystem<BufferRef>;

/// The side of those tiles, and the work-items that one counts for.
constexpr std::uint64_t blas_tile = 64;
constexpr std::uint64_t blas_tile_items = 128;

/// Rates are learned for each source, so the source tells products of very different depth apart.
KernelSource blas_source(Builtin routine, ElementType type, std::uint64_t depth);

/// They reject matrices that contradict their buffers or each other.
void check(const Gemm& gemm, ElementType type);
void check(const Trsm& trsm, ElementType type);

/// The launches have no kernel yet. This one is cut so that the fewest bytes go to so many equal `parts`, which can
/// each hold `part_bytes` in one allocation.
Launch gemm_launch(Gemm gemm, ElementType type, std::uint64_t parts, std::uint64_t part_bytes);
Launch trsm_launch(const Trsm& trsm, ElementType type);

/// What some work-groups of such a launch do.
Gemm gemm_of(const Launch& launch, const GroupBox& box);
Trsm trsm_of(const Launch& launch, const GroupBox& box);

}  // namespace clsel
