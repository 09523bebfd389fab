#include <cmath>
#include <limits>
#include <random>

#include "common/application.hpp"
#include "files/array.hpp"
#include "files/io.hpp"

namespace {

files::Array load_matrix(const std::string& path) {
  files::Array matrix = files::load(path);
  if (matrix.shape().size() != 2 || (matrix.type() != CLSEL_FLOAT32 && matrix.type() != CLSEL_FLOAT64)) {
    files::refuse("{} is not a two-dimensional array of float32 or float64", path);
  }
  return matrix;
}

// A matrix times a vector, and the same with the sizes of the entries, which bounds the rounding errors.
struct Product {
  std::vector<long double> values;
  std::vector<long double> sizes;
};

template <class T>
Product times(const files::Array& matrix, const Product& vector) {
  Product result{std::vector<long double>(matrix.shape()[0]), std::vector<long double>(matrix.shape()[0])};
  const T* entry = matrix.as<T>().data();
  for (std::size_t row = 0; row < result.values.size(); ++row) {
    for (std::size_t column = 0; column < vector.values.size(); ++column, ++entry) {
      result.values[row] += *entry * vector.values[column];
      result.sizes[row] = std::hypot(result.sizes[row], *entry * vector.sizes[column]);
    }
  }
  return result;
}

// Freivalds' test, which costs n^2 instead of n^3: C x must equal A (B x) for a vector x of random signs.
template <class T>
void check_product(const files::Array& a, const files::Array& b, const files::Array& c) {
  std::mt19937 random(1);
  Product x{{}, std::vector<long double>(c.shape()[1], 1)};
  for (std::size_t i = 0; i < x.sizes.size(); ++i) x.values.push_back(random() % 2 == 0 ? 1 : -1);
  const Product actual = times<T>(c, x);
  const Product expected = times<T>(a, times<T>(b, x));
  const double limit = 16 * std::sqrt(static_cast<double>(a.shape()[1])) * std::numeric_limits<T>::epsilon();
  double largest = 0;
  for (std::size_t row = 0; row < actual.values.size(); ++row) {
    if (!std::isfinite(expected.values[row]) || actual.values[row] == expected.values[row]) continue;
    const auto error = static_cast<double>(std::abs(actual.values[row] - expected.values[row]) /
                                           (expected.sizes[row] + actual.sizes[row]));
    largest = std::isnan(error) ? HUGE_VAL : std::max(largest, error);
  }
  common::Application::conclude_check(
      largest <= limit, fmt::format("the largest relative error is {:.2g}, and the limit {:.2g}", largest, limit));
}

template <class T>
void multiply(clsel::Runtime& runtime, const files::Array& a, const files::Array& b, const files::Array& c,
              bool check) {
  auto product = runtime.buffer(c.as<T>());
  const auto left = runtime.buffer(a.as<T>());
  const auto right = runtime.buffer(b.as<T>());
  clsel::gemm(c.shape()[0], c.shape()[1], a.shape()[1], left, right, product);
  product.read();
  if (check) check_product<T>(a, b, c);
}

}  // namespace

int main(int argc, char** argv) {
  common::Application app("clsel-gemm A.npy B.npy [-o C.npy] [options]",
                          "Multiplies two float32 or two float64 matrices with CLBlast on every selected device.");
  std::string left;
  std::string right;
  std::string output;
  app.command_line.operand("A.npy", left, true);
  app.command_line.operand("B.npy", right, true);
  app.command_line.option("output,o", output, "FILE", "save the product, as .npy or raw");
  return app.run(argc, argv, [&](clsel::Runtime& runtime) {
    const files::Array a = load_matrix(left);
    const files::Array b = load_matrix(right);
    if (a.type() != b.type())
      files::refuse("one of {} and {} is float32 and the other float64; convert one", left, right);
    if (a.shape()[1] != b.shape()[0])
      files::refuse("{} has {} columns, but {} has {} rows", left, a.shape()[1], right, b.shape()[0]);
    const files::Array c(a.type(), {a.shape()[0], b.shape()[1]});
    if (!output.empty()) files::check_savable(output, c);
    a.type() == CLSEL_FLOAT32 ? multiply<float>(runtime, a, b, c, app.check)
                              : multiply<double>(runtime, a, b, c, app.check);
    if (!output.empty()) files::save(output, c);
    fmt::print("{} by {} product of depth {}\n", c.shape()[0], c.shape()[1], a.shape()[1]);
  });
}
