// A user's dense system, from files that need not fit the head.

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "common/application.hpp"
#include "files/array.hpp"
#include "files/io.hpp"
#include "lu/system.hpp"

namespace {

constexpr double epsilon = 0x1p-52;
// Further right-hand sides of random numbers, whose solutions show how near the matrix is to a singular one.
constexpr std::uint64_t probes = 4;
// HPL's, for a residual in units of n times the rounding error.
constexpr double most_scaled_residual = 16;

template <class T>
void widen(std::span<const std::byte> bytes, std::vector<double>& values) {
  const std::span numbers(reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T));
  values.assign(numbers.begin(), numbers.end());
}

// A matrix of any real type, as doubles.
class Rows {
 public:
  explicit Rows(const std::string& path) : path_(path), source_(path) {
    if (form().type() == CLSEL_FLOAT16) files::refuse("{} holds float16; save it as float32 or float64", path);
  }

  const files::Form& form() const { return source_.form(); }
  std::uint64_t columns() const { return form().count() / form().shape()[0]; }
  std::string shape_text() const {
    std::string text;
    for (const std::uint64_t extent : form().shape()) text += fmt::format("{}{}", text.empty() ? "" : " by ", extent);
    return form().shape().size() == 1 ? "a vector of " + text : text.empty() ? "a single number" : text;
  }

  /// Calls `visit(first_row, values)` for some rows at a time.
  template <class Visit>
  void for_each(Visit&& visit) const {
    constexpr std::array converters{widen<std::int8_t>,   widen<std::uint8_t>, widen<std::int16_t>,
                                    widen<std::uint16_t>, widen<std::int32_t>, widen<std::uint32_t>,
                                    widen<std::int64_t>,  widen<std::uint64_t>};
    const clsel_type type = form().type();
    const auto convert = type == CLSEL_FLOAT64   ? widen<double>
                         : type == CLSEL_FLOAT32 ? widen<float>
                                                 : converters.at(type - CLSEL_INT8);
    if (columns() * files::size_of(type) > files::piece_bytes) files::refuse("{} has too many columns", path_);
    std::vector<double> values;
    source_.for_each_piece([&](std::uint64_t first, std::span<std::byte> piece) {
      convert(piece, values);
      first /= files::size_of(type);
      if (const auto bad = std::ranges::find_if_not(values, [](double x) { return std::isfinite(x); });
          bad != values.end()) {
        const std::uint64_t place = first + static_cast<std::uint64_t>(bad - values.begin());
        files::refuse("{} has {} in row {}, column {}", path_, *bad, place / columns(), place % columns());
      }
      visit(first / columns(), std::span<const double>(values));
    });
  }

 private:
  std::string path_;
  files::Source source_;
};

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
void fill(lu::System& system, std::uint64_t first_row, std::uint64_t first_column, std::uint64_t columns,
          std::span<const double> values) {
  const std::uint64_t rows = values.size() / columns;
  for (std::size_t i = 0; i < system.layout().slabs.size(); ++i) {
    const lu::Slab& slab = system.layout().slabs[i];
    if (slab.first < first_column || slab.first >= first_column + columns) continue;
    const std::uint64_t skipped = slab.first - first_column;
    std::vector<double> part(rows * slab.width);
    for (std::uint64_t row = 0; row < rows; ++row)
      std::copy_n(&values[row * columns + skipped], std::min(slab.width, columns - skipped), &part[row * slab.width]);
    system.slab(i).copy_in(first_row * slab.width, part);
  }
}

Scales fill(lu::System& system, const Rows& a, const Rows& b) {
  const std::uint64_t n = a.columns();
  const lu::Layout& layout = system.layout();
  Scales scales;
  a.for_each([&](std::uint64_t first, std::span<const double> values) {
    std::vector<double> scaled(values.size());
    for (std::size_t row = 0; row < values.size(); row += n) scales.add(values.subspan(row, n));
    for (std::size_t i = 0; i < values.size(); ++i) scaled[i] = scales.balanced(values[i], first + i / n);
    fill(system, first, 0, n, scaled);
  });
  const lu::Slab& last = layout.slab_with(layout.order - 1);
  std::vector<double> identity((layout.order - n) * last.width);
  for (std::uint64_t row = n; row < layout.order; ++row) identity[(row - n) * last.width + row - last.first] = 1;
  system.slab(last.first / layout.width).copy_in(n * last.width, identity);

  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  b.for_each([&](std::uint64_t first, std::span<const double> values) {
    std::vector<double> sides;
    for (std::uint64_t row = 0; row < values.size() / b.columns(); ++row) {
      for (const double value : values.subspan(row * b.columns(), b.columns()))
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

void check_residual(const Rows& a, const Rows& b, std::span<const double> x, std::uint64_t pitch) {
  const std::uint64_t n = a.columns();
  const std::uint64_t sides = b.columns();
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
          residuals[(first + row) * sides + side] -= entry * x[j * pitch + side];
      }
      a_norm = std::max(a_norm, sum);
    }
  });
  double worst = 0;
  for (std::uint64_t side = 0; side < sides; ++side) {
    const auto norm = [&](std::span<const double> values, std::uint64_t step) {
      double largest = 0;
      for (std::uint64_t row = 0; row < n; ++row) {
        const double value = values[row * step + side];
        largest = std::max(largest, std::isnan(value) ? HUGE_VAL : std::abs(value));
      }
      return largest;
    };
    const double unit = epsilon / 2 * (a_norm * norm(x, pitch) + norm(given, sides)) * static_cast<double>(n);
    const double residual = norm(residuals, sides);
    if (residual > 0) worst = std::max(worst, std::isinf(residual) ? residual : residual / unit);
  }
  common::Application::conclude_check(
      worst < most_scaled_residual,
      fmt::format("the scaled residual is {:.2g}, and the limit {:g}", worst, most_scaled_residual));
}

}  // namespace

int main(int argc, char** argv) {
  common::Application app("clsel-solve A.npy B.npy [-o X.npy] [options]",
                          "Solves A X = B for a dense square A, by LU with partial pivoting on every selected device.");
  std::string matrix;
  std::string sides;
  std::string output;
  std::uint64_t block = 0;
  app.command_line.operand("A.npy", matrix, true);
  app.command_line.operand("B.npy", sides, true);
  app.command_line.option("output,o", output, "FILE", "save X, as .npy or raw");
  app.command_line.option("block", block, "N", "the columns of a panel (256 on CPUs, else 512)");
  app.needs_fp64 = true;
  app.splits_launches = false;
  return app.run(argc, argv, [&](clsel::Runtime& runtime) {
    const Rows a(matrix);
    const Rows b(sides);
    const files::Shape& shape = a.form().shape();
    if (shape.size() != 2 || shape[0] != shape[1])
      files::refuse("{} is {}, but must be a square matrix", matrix, a.shape_text());
    const std::uint64_t n = shape[0];
    if (const files::Shape& given = b.form().shape(); given.empty() || given.size() > 2 || given[0] != n)
      files::refuse("{} is {}, but must be a vector of {} or a matrix with {} rows", sides, b.shape_text(), n, n);
    const files::Form result(CLSEL_FLOAT64, b.form().shape());
    if (!output.empty()) files::check_savable(output, result);

    lu::System system(runtime, n, block, b.columns() + probes, lu::RowSolver::substitution);
    const Scales scales = fill(system, a, b);
    std::span<const double> x;
    try {
      x = system.solve();
    } catch (const lu::Singular&) {
      files::refuse("{} is singular, so the system has no unique solution", matrix);
    }
    const std::uint64_t pitch = system.layout().sides;
    const double condition = estimate_condition(scales, x, pitch);
    if (condition * epsilon >= 1)
      files::refuse(
          "{} is singular as far as float64 can tell, or its entries grow too much in LU: errors are magnified about "
          "{:.0e} times, so no digit of a solution would be right",
          matrix, condition);
    const files::Array solution(result);
    for (std::uint64_t row = 0; row < n; ++row)
      std::copy_n(&x[row * pitch], b.columns(), &solution.as<double>()[row * b.columns()]);
    if (!std::ranges::all_of(solution.as<double>(), [](double value) { return std::isfinite(value); }))
      files::refuse("the solution is too large for float64; scale {} or {}", matrix, sides);
    if (app.check) check_residual(a, b, x, pitch);
    if (!output.empty()) files::save(output, solution);
    fmt::print(
        "solved a system of order {} for {} right-hand side{}; with rows and columns scaled, its condition number is "
        "about {:.0e}\n",
        n, b.columns(), b.columns() == 1 ? "" : "s", std::max(condition, 1.0));
  });
}
