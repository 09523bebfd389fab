#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace md {

using Vector = std::array<double, 3>;

constexpr std::uint64_t most_atoms = 1 << 26;

struct Atoms {
  std::vector<std::string> elements;
  std::vector<Vector> positions;
  std::vector<Vector> velocities;
};

struct Forces {
  std::vector<Vector> on_atoms;
  double energy = 0;
};

/// Atoms at rest near the sites of a lattice: a full cube, or sites whose occupancy falls off as a Gaussian. The same
/// count gives the same atoms.
Atoms uniform_atoms(std::uint64_t count);
Atoms gaussian_atoms(std::uint64_t count);

}  // namespace md
