#pragma once

#include <span>

#include "md/atoms.hpp"

namespace md {

constexpr std::uint32_t patch_atoms = 32;

/// As in md.cl.
struct Patch {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
  std::array<std::uint32_t, 9> begin{};
  std::array<std::uint32_t, 9> end{};
};

/// The atoms in the order of their cells, which are as wide as the cut-off. Empty cells take no room.
struct Cells {
  std::vector<std::uint32_t> atoms;      ///< Their numbers.
  std::vector<std::uint32_t> positions;  ///< Four for each atom, in steps of `unit`.
  double unit = 0;
  std::vector<Patch> patches;
};

/// Throws std::range_error when the atoms are more than a million cells apart.
Cells sort_into_cells(std::span<const Vector> positions, double cutoff);

}  // namespace md
