#include "model/blas.hpp"

#include <cstring>

#include "model/error.hpp"

namespace clsel {
namespace {

using BufferMatrix = MatrixView<BufferRef>;

// The dimensions of a launch.
constexpr std::uint32_t along_columns = 0;
constexpr std::uint32_t along_rows = 1;
constexpr std::uint32_t nowhere = 2;

Region region_of(const BufferMatrix& matrix, ElementType type) {
  const std::uint64_t size = size_of(type);
  return Region(StridedBox{matrix.offset * size, matrix.line_length() * size, matrix.pitch * size, matrix.lines()});
}

void check_matrix(char name, const BufferMatrix& matrix, ElementType type) {
  if (type != ElementType::float32 && type != ElementType::float64)
    reject("matrices are float32 or float64, not {}", numpy_name(type));
  if (matrix.rows == 0 || matrix.columns == 0) reject("matrix {} is {} by {}", name, matrix.rows, matrix.columns);
  if (matrix.pitch < matrix.line_length()) {
    reject("matrix {} has a leading dimension of {}, but {} elements lie side by side in it", name, matrix.pitch,
           matrix.line_length());
  }
  const std::uint64_t elements = matrix.buffer.bytes / size_of(type);
  if (matrix.offset > elements || matrix.line_length() > elements - matrix.offset ||
      matrix.lines() - 1 > (elements - matrix.offset - matrix.line_length()) / matrix.pitch) {
    reject("matrix {} is {} by {} from element {} on, with a leading dimension of {}, but its buffer has {} elements",
           name, matrix.rows, matrix.columns, matrix.offset, matrix.pitch, elements);
  }
}

void check_apart(char result_name, const BufferMatrix& result, char name, const BufferMatrix& other, ElementType type) {
  if (result.buffer.id == other.buffer.id && overlap(region_of(result, type), region_of(other, type)))
    reject("matrix {} overlaps {}; it needs elements of its own", result_name, name);
}

// The matrix's rows follow the work-groups along the dimension `down`, and its columns those along `across`.
BufferArgument argument_for(const BufferMatrix& matrix, ElementType type, Access access, const NdRange& range,
                            std::uint32_t down, std::uint32_t across) {
  const std::uint64_t size = size_of(type);
  const auto bytes = [&](std::uint64_t elements) { return static_cast<std::int64_t>(elements * size); };
  BufferArgument argument{matrix.buffer, type, size, access};
  argument.bounds = {matrix.offset * size, (matrix.offset + matrix.span()) * size};
  Band& band = argument.band = {.origin = bytes(matrix.offset),
                                .span = bytes(matrix.line_length()),
                                .pitch = bytes(matrix.lines() > 1 ? matrix.pitch : matrix.line_length()),
                                .rows = static_cast<std::int64_t>(matrix.lines()),
                                .right = bytes(matrix.line_length())};
  const auto stride_along = [&](std::uint32_t dimension) {
    return dimension == range.split                       ? &band.stride
           : dimension == range.cross && range.strips > 1 ? &band.cross_stride
                                                          : nullptr;
  };
  if (std::int64_t* stride = stride_along(matrix.by_columns ? across : down)) {
    band.rows = blas_tile;
    *stride = band.rows * band.pitch;
  }
  if (std::int64_t* stride = stride_along(matrix.by_columns ? down : across)) *stride = band.span = bytes(blas_tile);
  return argument;
}

NdRange range_for(const BufferMatrix& result) {
  const auto tiles = [](std::uint64_t length) { return (length - 1) / blas_tile + 1; };
  constexpr std::uint64_t width = blas_tile_items / blas_tile;
  return {2, {tiles(result.columns) * width, tiles(result.rows) * blas_tile, 1}, {width, blas_tile, 1}, {}, along_rows};
}

// A part needs its rows of A and its columns of B. So that equal parts are whole tiles, the strips divide them.
void choose_cut(NdRange& range, std::uint64_t parts, bool allows_strips) {
  const auto edges = [&](std::uint64_t strips) {
    const std::uint64_t stacked = parts / strips;
    const bool all_work = strips <= range.groups(along_columns) && stacked <= range.groups(along_rows);
    return all_work ? range.groups(along_rows) * strips + range.groups(along_columns) * stacked : UINT64_MAX;
  };
  std::uint64_t best = 1;
  for (std::uint64_t strips = 2; strips <= parts && allows_strips; ++strips) {
    if (parts % strips == 0 && edges(strips) < edges(best)) best = strips;
  }
  if (best > 1 && best == parts) return void(range.split = along_columns);
  range.strips = best;
}

template <class Problem>
Problem problem_of(const Launch& launch) {
  Problem problem;
  std::memcpy(&problem, std::get<ScalarArgument>(launch.arguments.back()).bytes.data(), sizeof problem);
  return problem;
}

}  // namespace

KernelSource blas_source(Builtin routine, ElementType type, std::uint64_t depth) {
  const std::string name =
      fmt::format("{}{}", type == ElementType::float64 ? 'd' : 's', routine == Builtin::gemm ? "gemm" : "trsm");
  return {name, "", fmt::format("k below 2^{}", std::bit_width(depth)), "CLBlast's " + name, routine};
}

void check(const Gemm& gemm, ElementType type) {
  for (const auto& [name, matrix] : {std::pair('A', gemm.a), {'B', gemm.b}, {'C', gemm.c}})
    check_matrix(name, matrix, type);
  check_apart('C', gemm.c, 'A', gemm.a, type);
  check_apart('C', gemm.c, 'B', gemm.b, type);
}

void check(const Trsm& trsm, ElementType type) {
  check_matrix('A', trsm.a, type);
  check_matrix('B', trsm.b, type);
  check_apart('B', trsm.b, 'A', trsm.a, type);
}

Launch gemm_launch(Gemm gemm, ElementType type, std::uint64_t parts, std::uint64_t part_bytes) {
  if (gemm.c.by_columns) gemm = gemm.transposed();
  Launch launch{.range = range_for(gemm.c), .builtin = Builtin::gemm};
  // Only a launch of one strip can stream its buffers.
  choose_cut(launch.range, parts, gemm.a.buffer.bytes + gemm.b.buffer.bytes + gemm.c.buffer.bytes <= part_bytes);
  const Access result = gemm.beta == 0 ? Access::write : Access::update;
  launch.arguments = {argument_for(gemm.a, type, Access::read, launch.range, along_rows, nowhere),
                      argument_for(gemm.b, type, Access::read, launch.range, nowhere, along_columns),
                      argument_for(gemm.c, type, result, launch.range, along_rows, along_columns),
                      scalar_argument(gemm)};
  return launch;
}

Launch trsm_launch(const Trsm& trsm, ElementType type) {
  Launch launch{.range = range_for(trsm.b), .builtin = Builtin::trsm};
  launch.range.split = along_columns;
  launch.arguments = {argument_for(trsm.a, type, Access::read, launch.range, nowhere, nowhere),
                      argument_for(trsm.b, type, Access::update, launch.range, nowhere, along_columns),
                      scalar_argument(trsm)};
  return launch;
}

Gemm gemm_of(const Launch& launch, const GroupBox& box) {
  return problem_of<Gemm>(launch)
      .rows_from(box.first[along_rows] * blas_tile, box.count[along_rows] * blas_tile)
      .columns_from(box.first[along_columns] * blas_tile, box.count[along_columns] * blas_tile);
}

Trsm trsm_of(const Launch& launch, const GroupBox& box) {
  auto trsm = problem_of<Trsm>(launch);
  trsm.b = trsm.b.columns_from(box.first[along_columns] * blas_tile, box.count[along_columns] * blas_tile);
  return trsm;
}

}  // namespace clsel
