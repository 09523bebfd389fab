#include "lu/solver.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "files/io.hpp"
#include "lu/system.hpp"

namespace lu {
namespace {

constexpr double epsilon = 0x1p-52;
// Further right-hand sides of random numbers, whose solutions show how near the matrix is to a singular one.
constexpr std::uint64_t probes = 4;

// The largest entries of the rows, and those of the columns once the rows are divided by theirs.
struct Scales {
  std::vector<double> rows;
  std::vector<double> columns;
  double norm = 0;  // The largest sum of such a row.

  // Pivots are chosen by size, so all equations must be about as large. A power of two rounds nothing.
  double balanced(double value, std::uint64_t row) const {
    return rows[row] > 0 ? std::ldexp(value, -std::ilogb(rows[row])) : value;
  }

  void add(std::span<const double> row) {
    double largest = 0;
    for (const double entry : row) largest = std::max(largest, std::abs(entry));
    rows.push_back(largest);
    columns.resize(row.size());
    double sum = 0;
    for (std::size_t j = 0; j < row.size() && largest > 0; ++j) {
      sum += std::abs(row[j]) / largest;
      columns[j] = std::max(columns[j], std::abs(row[j]) / largest);
    }
    norm = std::max(norm, sum);
  }
};

// Puts whole rows of `columns` values into the slabs from the column `first_column` on.
void fill(System& system, std::uint64_t first_row, std::uint64_t first_column, std::uint64_t columns,
          std::span<const double> values) {
  const std::uint64_t rows = values.size() / columns;
  for (std::size_t i = 0; i < system.layout().slabs.size(); ++i) {
    const Slab& slab = system.layout().slabs[i];
    if (slab.first < first_column || slab.first >= first_column + columns) continue;
    const std::uint64_t skipped = slab.first - first_column;
    std::vector<double> part(rows * slab.width);
    for (std::uint64_t row = 0; row < rows; ++row)
      std::copy_n(&values[row * columns + skipped], std::min(slab.width, columns - skipped), &part[row * slab.width]);
    system.slab(i).copy_in(first_row * slab.width, part);
  }
}

Scales fill(System& system, const Rows& a, const Rows& b) {
  const std::uint64_t n = a.columns;
  const Layout& layout = system.layout();
  Scales scales;
  a.for_each([&](std::uint64_t first, std::span<const double> values) {
    std::vector<double> scaled(values.size());
    for (std::size_t row = 0; row < values.size(); row += n) scales.add(values.subspan(row, n));
    for (std::size_t i = 0; i < values.size(); ++i) scaled[i] = scales.balanced(values[i], first + i / n);
    fill(system, first, 0, n, scaled);
  });
  const Slab& last = layout.slab_with(layout.order - 1);
  std::vector<double> identity((layout.order - n) * last.width);
  for (std::uint64_t row = n; row < layout.order; ++row) identity[(row - n) * last.width + row - last.first] = 1;
  system.slab(last.first / layout.width).copy_in(n * last.width, identity);

  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  b.for_each([&](std::uint64_t first, std::span<const double> values) {
    std::vector<double> sides;
    for (std::uint64_t row = 0; row < values.size() / b.columns; ++row) {
      for (const double value : values.subspan(row * b.columns, b.columns))
        sides.push_back(scales.balanced(value, first + row));
      for (std::uint64_t probe = 0; probe < probes; ++probe)
        sides.push_back(normal(random) * scales.balanced(scales.rows[first + row], first + row));
    }
    fill(system, first, layout.order, layout.sides, sides);
  });
  return scales;
}

// In the maximum norm, of the scaled matrix. The worst signs would add up where random ones mostly cancel.
double estimate_condition(const Scales& scales, std::span<const double> x, std::uint64_t sides) {
  double largest = 0;
  for (std::size_t row = 0; row < scales.rows.size(); ++row) {
    for (const double value : x.subspan((row + 1) * sides - probes, probes))
      largest = std::max(largest, std::isnan(value) ? HUGE_VAL : std::abs(value) * scales.columns[row]);
  }
  return scales.norm * largest * std::sqrt(static_cast<double>(scales.rows.size())) / 2;
}

Rows with_finite_entries(const Rows& rows) {
  const auto for_each = [rows](const Rows::Visitor& visit) {
    rows.for_each([&](std::uint64_t first, std::span<const double> values) {
      if (const auto bad = std::ranges::find_if_not(values, [](double x) { return std::isfinite(x); });
          bad != values.end()) {
        const auto place = static_cast<std::uint64_t>(bad - values.begin());
        files::refuse("{} has {} in row {}, column {}", rows.name, *bad, first + place / rows.columns,
                      place % rows.columns);
      }
      visit(first, values);
    });
  };
  return {rows.name, rows.columns, for_each};
}

}  // namespace

double solve(clsel::Runtime& runtime, const Rows& a, const Rows& b, std::span<double> x, std::uint64_t block) {
  System system(runtime, a.columns, block, b.columns + probes, RowSolver::substitution);
  const Scales scales = fill(system, with_finite_entries(a), with_finite_entries(b));
  std::span<const double> found;
  try {
    found = system.solve();
  } catch (const Singular&) {
    files::refuse("{} is singular, so the system has no unique solution", a.name);
  }
  const std::uint64_t pitch = system.layout().sides;
  const double condition = estimate_condition(scales, found, pitch);
  if (condition * epsilon >= 1)
    files::refuse(
        "{} is singular as far as float64 can tell, or its entries grow too much in LU: errors are magnified about "
        "{:.0e} times, so no digit of a solution would be right",
        a.name, condition);
  for (std::uint64_t row = 0; row < a.columns; ++row) std::copy_n(&found[row * pitch], b.columns, &x[row * b.columns]);
  if (!std::ranges::all_of(x, [](double value) { return std::isfinite(value); }))
    files::refuse("the solution is too large for float64; scale {} or {}", a.name, b.name);
  return std::max(condition, 1.0);
}

double scaled_residual(const Rows& a, const Rows& b, std::span<const double> x) {
  const std::uint64_t n = a.columns;
  const std::uint64_t sides = b.columns;
  std::vector<double> residuals;
  b.for_each([&](std::uint64_t, std::span<const double> values) {
    residuals.insert(residuals.end(), values.begin(), values.end());
  });
  const std::vector<double> given = residuals;
  double a_norm = 0;
  a.for_each([&](std::uint64_t first, std::span<const double> values) {
    for (std::uint64_t row = 0; row < values.size() / n; ++row) {
      double sum = 0;
      for (std::uint64_t j = 0; j < n; ++j) {
        const double entry = values[row * n + j];
        sum += std::abs(entry);
        for (std::uint64_t side = 0; side < sides; ++side)
          residuals[(first + row) * sides + side] -= entry * x[j * sides + side];
      }
      a_norm = std::max(a_norm, sum);
    }
  });
  double worst = 0;
  for (std::uint64_t side = 0; side < sides; ++side) {
    const auto norm = [&](std::span<const double> values) {
      double largest = 0;
      for (std::uint64_t row = 0; row < n; ++row) {
        const double value = values[row * sides + side];
        largest = std::max(largest, std::isnan(value) ? HUGE_VAL : std::abs(value));
      }
      return largest;
    };
    const double unit = epsilon / 2 * (a_norm * norm(x) + norm(given)) * static_cast<double>(n);
    const double residual = norm(residuals);
    if (residual > 0) worst = std::max(worst, std::isinf(residual) ? residual : residual / unit);
  }
  return worst;
}

}  // namespace lu
