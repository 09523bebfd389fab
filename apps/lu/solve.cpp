// A user's dense system, from files that need not fit the head.

#include <array>

#include "common/application.hpp"
#include "files/array.hpp"
#include "files/io.hpp"
#include "lu/solver.hpp"

namespace {

// HPL's, for a residual in units of n times the rounding error.
constexpr double most_scaled_residual = 16;

template <class T>
void widen(std::span<const std::byte> bytes, std::vector<double>& values) {
  const std::span numbers(reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T));
  values.assign(numbers.begin(), numbers.end());
}

// A matrix of any real type, as doubles.
class MatrixFile {
 public:
  explicit MatrixFile(const std::string& path) : path_(path), source_(path) {
    if (form().type() == CLSEL_FLOAT16) files::refuse("{} holds float16; save it as float32 or float64", path);
  }

  const files::Form& form() const { return source_.form(); }
  std::uint64_t columns() const { return form().count() / form().shape()[0]; }
  std::string shape_text() const {
    std::string text;
    for (const std::uint64_t extent : form().shape()) text += fmt::format("{}{}", text.empty() ? "" : " by ", extent);
    return form().shape().size() == 1 ? "a vector of " + text : text.empty() ? "a single number" : text;
  }

  lu::Rows rows() const {
    return {path_, columns(), [this](const lu::Rows::Visitor& visit) { for_each(visit); }};
  }

 private:
  void for_each(const lu::Rows::Visitor& visit) const {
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
      visit(first / columns(), std::span<const double>(values));
    });
  }

  std::string path_;
  files::Source source_;
};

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
    const MatrixFile a(matrix);
    const MatrixFile b(sides);
    const files::Shape& shape = a.form().shape();
    if (shape.size() != 2 || shape[0] != shape[1])
      files::refuse("{} is {}, but must be a square matrix", matrix, a.shape_text());
    const std::uint64_t n = shape[0];
    if (const files::Shape& given = b.form().shape(); given.empty() || given.size() > 2 || given[0] != n)
      files::refuse("{} is {}, but must be a vector of {} or a matrix with {} rows", sides, b.shape_text(), n, n);
    const files::Form result(CLSEL_FLOAT64, b.form().shape());
    if (!output.empty()) files::check_savable(output, result);

    const files::Array solution(result);
    const double condition = lu::solve(runtime, a.rows(), b.rows(), solution.as<double>(), block);
    if (app.check) {
      const double residual = lu::scaled_residual(a.rows(), b.rows(), solution.as<double>());
      common::Application::conclude_check(
          residual < most_scaled_residual,
          fmt::format("the scaled residual is {:.2g}, and the limit {:g}", residual, most_scaled_residual));
    }
    if (!output.empty()) files::save(output, solution);
    fmt::print(
        "solved a system of order {} for {} right-hand side{}; with rows and columns scaled, its condition number is "
        "about {:.0e}\n",
        n, b.columns(), b.columns() == 1 ? "" : "s", condition);
  });
}
