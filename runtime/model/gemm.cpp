#include "model/gemm.hpp"

#include <bit>
#include <cstring>

#include "model/error.hpp"

namespace clsel {
namespace {

// CLBlast works in tiles of up to 64 or 128 rows, and one of its work-items makes about 32 elements.
constexpr std::uint64_t rows_per_layer = 64;
constexpr std::uint64_t columns_per_item = 32;

double value_of(const Argument& argument) {
  double value = 0;
  std::memcpy(&value, std::get<ScalarArgument>(argument).bytes.data(), sizeof value);
  return value;
}

}  // namespace

KernelSource gemm_source(const Gemm& gemm) {
  const std::string name = gemm.type == ElementType::float64 ? "dgemm" : "sgemm";
  return {name, "", fmt::format("k below 2^{}", std::bit_width(gemm.k)), "CLBlast's " + name, Builtin::gemm};
}

Launch gemm_launch(const Gemm& gemm) {
  if (gemm.type != ElementType::float32 && gemm.type != ElementType::float64) {
    reject("a matrix product needs float32 or float64, not {}", numpy_name(gemm.type));
  }
  const auto matrix = [&](char name, BufferRef buffer, std::uint64_t rows, std::uint64_t columns, Access access) {
    const std::uint64_t elements = buffer.bytes / size_of(gemm.type);
    if (columns == 0 || elements % columns != 0 || elements / columns != rows) {
      reject("matrix {} is {} by {}, but its buffer has {} elements", name, rows, columns, elements);
    }
    return BufferArgument{buffer, gemm.type, size_of(gemm.type), access, name == 'B' ? 0 : columns};
  };
  if (gemm.c.id == gemm.a.id || gemm.c.id == gemm.b.id) reject("matrix C needs a buffer of its own");
  Launch launch{.builtin = Builtin::gemm};
  launch.arguments = {
      matrix('A', gemm.a, gemm.m, gemm.k, Access::read), matrix('B', gemm.b, gemm.k, gemm.n, Access::read),
      matrix('C', gemm.c, gemm.m, gemm.n, gemm.beta == 0 ? Access::write : Access::update),
      scalar_argument(gemm.alpha, ElementType::float64), scalar_argument(gemm.beta, ElementType::float64)};
  const std::uint64_t layers = (gemm.m - 1) / rows_per_layer + 1;
  launch.range = {2, {(gemm.n - 1) / columns_per_item + 1, layers * rows_per_layer, 1}, {1, rows_per_layer, 1}, {}, 1};
  return launch;
}

Gemm gemm_of(const Launch& launch) {
  const auto& a = std::get<BufferArgument>(launch.arguments[0]);
  const auto& c = std::get<BufferArgument>(launch.arguments[2]);
  return {c.type,
          c.buffer.bytes / c.element_bytes / c.slice,
          c.slice,
          a.slice,
          value_of(launch.arguments[3]),
          value_of(launch.arguments[4]),
          a.buffer,
          std::get<BufferArgument>(launch.arguments[1]).buffer,
          c.buffer};
}

}  // namespace clsel
