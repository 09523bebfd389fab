#pragma once

// A user's dense system: scaled, solved, and refused if no digit of the solution would be right.

#include <clsel/clsel.hpp>
#include <functional>

namespace lu {

/// A matrix of doubles that need not be in memory at once.
struct Rows {
  using Visitor = std::function<void(std::uint64_t first_row, std::span<const double> values)>;

  std::string name;  ///< For messages.
  std::uint64_t columns = 0;
  std::function<void(const Visitor&)> for_each;  ///< Whole rows, in order.
};

/// Solves A X = B for a square A, into the rows of `x`. `block` is 0 for one that suits the devices. Returns an
/// estimate of the scaled matrix's condition number.
double solve(clsel::Runtime& runtime, const Rows& a, const Rows& b, std::span<double> x, std::uint64_t block = 0);

/// The worst of the right-hand sides' residuals, in units of the order times the rounding error.
double scaled_residual(const Rows& a, const Rows& b, std::span<const double> x);

}  // namespace lu
