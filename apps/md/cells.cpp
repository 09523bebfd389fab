#include "md/cells.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace md {
namespace {

// A cell's key is its z, y and x, each from 1 on.
constexpr std::uint64_t y_step = 1 << 21;
constexpr std::uint64_t z_step = y_step * y_step;
constexpr double most_cells = 1 << 20;
// Positions wrap after 64 cells, so the atoms that a patch meets must be fewer than 32 away.
constexpr double steps_per_cell = 1 << 26;
constexpr std::uint64_t most_patch_cells = 16;

std::vector<Patch> patches_of(const std::vector<std::uint64_t>& keys) {
  std::vector<Patch> patches;
  const auto position = [&](std::uint64_t key) {
    return static_cast<std::uint32_t>(std::ranges::lower_bound(keys, key) - keys.begin());
  };
  for (std::uint32_t first = 0; first < keys.size(); first += patches.back().count) {
    Patch& patch = patches.emplace_back();
    patch.first = first;
    patch.count = std::min(patch_atoms, position(keys[first] + most_patch_cells) - first);
    for (std::uint64_t row = 0; row < 9; ++row) {
      const std::uint64_t offset = (row / 3 - 1) * z_step + (row % 3 - 1) * y_step;
      patch.begin[row] = position(keys[first] + offset - 1);
      patch.end[row] = position(keys[first + patch.count - 1] + offset + 2);
    }
  }
  return patches;
}

}  // namespace

Cells sort_into_cells(std::span<const Vector> positions, double cutoff) {
  Vector low = positions[0];
  double extent = 0;
  for (const Vector& position : positions) {
    for (std::size_t d = 0; d < 3; ++d) low[d] = std::min(low[d], position[d]);
  }
  for (const Vector& position : positions) {
    for (std::size_t d = 0; d < 3; ++d) extent = std::max(extent, position[d] - low[d]);
  }
  // Wider cells would only make the steps coarse.
  const double width = std::min(cutoff, extent + 1);
  if (!(extent / width < most_cells)) throw std::range_error("atoms are more than a million cut-offs apart");

  std::vector<std::pair<std::uint64_t, std::uint32_t>> sorted;
  for (const Vector& position : positions) {
    const auto cell = [&](std::size_t d) { return static_cast<std::uint64_t>((position[d] - low[d]) / width) + 1; };
    sorted.emplace_back(cell(2) * z_step + cell(1) * y_step + cell(0), sorted.size());
  }
  std::ranges::sort(sorted);

  Cells cells{.unit = width / steps_per_cell};
  std::vector<std::uint64_t> keys;
  for (const auto& [key, atom] : sorted) {
    keys.push_back(key);
    cells.atoms.push_back(atom);
    for (std::size_t d = 0; d < 3; ++d)
      cells.positions.push_back(
          static_cast<std::uint32_t>(static_cast<std::uint64_t>((positions[atom][d] - low[d]) / cells.unit)));
    cells.positions.push_back(0);
  }
  cells.patches = patches_of(keys);
  return cells;
}

}  // namespace md
