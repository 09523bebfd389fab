#pragma once

#include <set>

#include "analysis/evaluator.hpp"

namespace clsel {

/// What a launch does with the buffers that have no declared access.
struct Inferred {
  struct Piece {
    std::size_t position = 0;  ///< Of an argument that has the buffer.
    Access access = Access::read;
    ByteRange bounds;
    Band band;
    ElementType type = ElementType::opaque;  ///< Of a reduction.
    std::uint8_t unit = 0;
    std::shared_ptr<const LayerBounds> by_layer;
  };

  std::vector<std::size_t> positions;  ///< The arguments that the pieces stand for.
  std::vector<Piece> pieces;
  std::uint32_t split = 0;
  std::uint32_t cross = 0;
  std::uint64_t strips = 1;
  std::shared_ptr<const Launch::Findings> findings;
  std::set<std::uint32_t> wanted_tables;  ///< Read-only arguments whose contents might narrow the footprints.
};

/// Whether some buffer of the launch has no declared access.
bool needs_inference(const Launch& launch);

/// The launch must have its local size. When in doubt, the result keeps it whole. It chooses the cut that suits
/// so many `parts`.
Inferred infer(const KernelOutline& outline, const Launch& launch, std::uint64_t parts,
               const analysis::Tables& tables = {});

/// Only tells the buffers that the kernel may write from the others, which takes no time. The launch stays whole.
Inferred infer_coarsely(const KernelOutline& outline, const Launch& launch);

/// Launches with the same key have the same inference.
std::string inference_key(const KernelOutline& outline, const Launch& launch);

void apply(const Inferred& inferred, Launch& launch);

}  // namespace clsel
