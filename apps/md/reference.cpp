#include "md/reference.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace md {
namespace {

// Of the sum of the sizes of an atom's terms, which mostly cancel.
constexpr double rounding = 2e-5;
// A pair this close to the cut-off may count or not.
constexpr double rim = 1e-5;

struct Sum {
  Vector force{};
  double allowed = 1e-9;

  void add(const Vector& from, const Vector& to, double cutoff) {
    const Vector d{to[0] - from[0], to[1] - from[1], to[2] - from[2]};
    const double r2 = d[0] * d[0] + d[1] * d[1] + d[2] * d[2];
    if (r2 > cutoff * cutoff * (1 + 2 * rim)) return;
    const double r = std::sqrt(r2);
    const double repulsion = 48 * std::pow(r, -13);
    const double attraction = 24 * std::pow(r, -7);
    allowed += (repulsion + attraction) * (r > cutoff * (1 - rim) ? 1 : rounding);
    for (std::size_t i = 0; i < 3 && r < cutoff; ++i) force[i] += (repulsion - attraction) * d[i] / r;
  }
};

}  // namespace

double force_error(std::span<const Vector> positions, double cutoff, const Forces& forces) {
  std::map<Vector, std::vector<std::size_t>> boxes;
  const double width = cutoff * (1 + rim);
  for (std::size_t i = 0; i < positions.size(); ++i) {
    Vector box{};
    for (std::size_t d = 0; d < 3; ++d) box[d] = std::floor((positions[i][d] - positions[0][d]) / width);
    boxes[box].push_back(i);
  }
  double worst = 0;
  for (const auto& [box, atoms] : boxes) {
    std::vector<std::size_t> near;
    for (int i = 0; i < 27; ++i) {
      const std::array step{i % 3 - 1, i / 3 % 3 - 1, i / 9 - 1};
      if (const auto found = boxes.find({box[0] + step[0], box[1] + step[1], box[2] + step[2]}); found != boxes.end())
        near.insert(near.end(), found->second.begin(), found->second.end());
    }
    for (const std::size_t atom : atoms) {
      Sum sum;
      for (const std::size_t other : near) {
        if (other != atom) sum.add(positions[other], positions[atom], cutoff);
      }
      for (std::size_t d = 0; d < 3; ++d) {
        const double error = std::abs(forces.on_atoms[atom][d] - sum.force[d]) / sum.allowed;
        worst = std::max(worst, std::isnan(error) ? HUGE_VAL : error);
      }
    }
  }
  return worst;
}

}  // namespace md
