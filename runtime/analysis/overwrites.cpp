#include "analysis/overwrites.hpp"

#include <algorithm>

#include "analysis/launches.hpp"

namespace clsel::analysis {
namespace {

// Whether the work-items of a layer lay their stores of `size` bytes end to end over its band.
bool tiles_band(Sum offset, Wide size, const Band& band, const Sum& layer, const Evaluator& evaluator, Space& space) {
  offset = offset - layer * band.stride;
  if (offset.constant != band.origin) return false;
  std::ranges::sort(offset.terms, {}, &Term::factor);
  for (const auto& [atom, factor] : offset.terms) {
    if (!evaluator.is_id(atom) || Sum::of(atom) == layer || factor != size) return false;
    size *= space[atom].range.high + 1;
  }
  return size == band.span;
}

bool fills(const Touch& store, const Inferred::Piece& piece, const KernelOutline& outline, const Launch& launch,
           std::uint32_t split) {
  // A vector or a struct may have padding, which a driver need not store.
  const Node& size = outline.nodes.at(store.size);
  if (size.op != Op::constant || size.value != store.scalar) return false;
  const Tables none;
  Space space;
  Evaluator evaluator(outline, launch, none, space);
  const Wide start = buffer_at(launch, store.parameter)->bounds.begin;
  return tiles_band(evaluator.offset_of(store) + start, size.value, piece.band, evaluator.group(split), evaluator,
                    space) &&
         evaluator.is_sure(store, {piece.bounds.begin - start - size.value + 1, piece.bounds.end - start - 1});
}

bool is_overwritten(const Inferred::Piece& piece, const KernelOutline& outline, const Launch& launch,
                    const Inferred& inferred) {
  // A chunk's footprint includes any gaps between the bands of its layers.
  const bool adjoins = piece.band.stride != 0 && piece.band.span == std::abs(piece.band.stride);
  if (piece.access != Access::update || !adjoins || piece.band.pitch != 0 || piece.by_layer ||
      buffer_at(launch, piece.position)->image ||
      std::ranges::count(inferred.pieces, piece.position, &Inferred::Piece::position) > 1)
    return false;
  const auto is_own = [&](const Touch& touch) { return is_of(touch, launch, piece.position); };
  const auto reads = [&](const Touch& touch) { return is_own(touch) && touch.effect != Effect::store; };
  if (std::ranges::any_of(outline.touches, reads)) return false;
  // Each try starts an analysis of its own, so a kernel with many stores gets only one.
  const auto store = std::ranges::find_if(outline.touches, is_own);
  try {
    return store != outline.touches.end() && fills(*store, piece, outline, launch, inferred.split);
  } catch (const Exhausted&) {
    return false;
  }
}

}  // namespace

void find_overwrites(const KernelOutline& outline, const Launch& launch, Inferred& inferred) {
  // A speculation finds what a chunk has written by comparing with the earlier contents.
  if (inferred.strips > 1 || std::ranges::count(inferred.pieces, Access::exclusive, &Inferred::Piece::access) > 0)
    return;
  for (std::size_t d = 0; d < 3; ++d) {
    if (launch.range.global[d] % launch.range.local[d] != 0) return;
  }
  for (Inferred::Piece& piece : inferred.pieces) {
    if (is_overwritten(piece, outline, launch, inferred)) piece.access = Access::write;
  }
}

}  // namespace clsel::analysis
