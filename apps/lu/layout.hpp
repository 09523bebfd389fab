#pragma once

// How a system is cut into slabs of columns, and which device has each.

#include <clsel/clsel.hpp>
#include <cstdint>
#include <vector>

namespace lu {

/// CLBlast copies a matrix whose sides are not multiples of its tiles, which are at most this long.
constexpr std::uint64_t tile = 128;

struct TooLarge : clsel::Failure {
  explicit TooLarge(const std::string& message) : Failure(CLSEL_BAD_INPUT, message) {}
};

struct Slab {
  std::uint64_t first = 0;  ///< Of the columns. Those of the right-hand sides count on from the matrix's.
  std::uint64_t width = 0;
  std::size_t device = 0;
};

struct DeviceOffer {
  double flops = 0;         ///< A second.
  double busy_seconds = 0;  ///< With other work.
  double own_bytes = 0;     ///< What it holds without moving slabs in and out.
  double capacity_bytes = 0;
};

struct Layout {
  /// For a system of order `n`, whose panels have `block` columns.
  Layout(std::uint64_t n, std::uint64_t block, std::uint64_t sides);

  /// Gives each slab a device, so that all finish together. Refuses a system that does not fit.
  void assign(const std::vector<DeviceOffer>& devices);

  std::uint64_t steps() const { return order / block; }
  /// A slab has one block of rows more than the matrix.
  std::uint64_t elements_of(const Slab& slab) const { return (order + block) * slab.width; }
  const Slab& slab_with(std::uint64_t column) const { return slabs[column / width]; }

  std::uint64_t block;
  std::uint64_t order;  ///< `n` rounded up to whole blocks.
  std::uint64_t sides;
  std::uint64_t width;  ///< Of the widest slab.
  std::vector<Slab> slabs;
};

}  // namespace lu
