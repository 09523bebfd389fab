#include "md/atoms.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

namespace md {
namespace {

// Where two atoms exert no force.
constexpr double spacing = 1.1225;
constexpr double jitter = 0.05;

// The standard leaves the results of its distributions open.
double unit_random(std::mt19937& random) { return (static_cast<double>(random()) + 0.5) * 0x1p-32; }

Atoms near_sites(std::vector<Vector> sites) {
  std::mt19937 random(1);
  for (Vector& site : sites) {
    for (double& coordinate : site) coordinate = spacing * coordinate + jitter * (2 * unit_random(random) - 1);
  }
  const std::size_t count = sites.size();
  return {std::vector<std::string>(count, "He"), std::move(sites), std::vector<Vector>(count)};
}

Vector site_of_cube(std::uint64_t number, std::uint64_t side) {
  const std::uint64_t row = number / side;
  const std::uint64_t plane = row / side;
  const double middle = static_cast<double>(side - 1) / 2;
  return {static_cast<double>(number % side) - middle, static_cast<double>(row % side) - middle,
          static_cast<double>(plane) - middle};
}

}  // namespace

Atoms uniform_atoms(std::uint64_t count) {
  std::uint64_t side = 1;
  while (side * side * side < count) ++side;
  std::vector<Vector> sites(count);
  for (std::uint64_t i = 0; i < count; ++i) sites[i] = site_of_cube(i, side);
  return near_sites(std::move(sites));
}

Atoms gaussian_atoms(std::uint64_t count) {
  // At this width the middle is just full. A site is taken if its lot is below about 1.
  const double width = std::cbrt(static_cast<double>(count)) / std::sqrt(2 * std::numbers::pi);
  const auto side = static_cast<std::uint64_t>(8 * width) + 3;
  const double hopeless = 2 + 1e4 / static_cast<double>(count);
  std::mt19937 random(2);
  std::vector<std::pair<double, std::uint64_t>> lots;
  for (std::uint64_t i = 0; i < side * side * side; ++i) {
    const auto [x, y, z] = site_of_cube(i, side);
    const double lot = unit_random(random) * std::exp((x * x + y * y + z * z) / (2 * width * width));
    if (lot < hopeless) lots.emplace_back(lot, i);
  }
  std::ranges::sort(lots);
  std::vector<Vector> sites(count);
  for (std::uint64_t i = 0; i < count; ++i) sites[i] = site_of_cube(lots.at(i).second, side);
  return near_sites(std::move(sites));
}

}  // namespace md
