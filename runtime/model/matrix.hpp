#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <tuple>
#include <vector>

namespace clsel {

/// Where the elements of a matrix lie in a buffer. Its *lines* are its rows, or its columns if it lies `by_columns`.
template <class Buffer>
struct MatrixView {
  Buffer buffer{};
  std::uint64_t offset = 0;  ///< In elements, like the next.
  std::uint64_t pitch = 0;   ///< From one line to the next.
  std::uint64_t rows = 0;
  std::uint64_t columns = 0;
  bool by_columns = false;

  std::uint64_t lines() const { return by_columns ? columns : rows; }
  std::uint64_t line_length() const { return by_columns ? rows : columns; }
  /// From its first element to behind its last.
  std::uint64_t span() const { return (lines() - 1) * pitch + line_length(); }
  MatrixView transposed() const { return {buffer, offset, pitch, columns, rows, !by_columns}; }
  /// Some of its rows, as far as it has them.
  MatrixView rows_from(std::uint64_t first, std::uint64_t count) const {
    return {buffer,    offset + first * (by_columns ? 1 : pitch), pitch, std::min(count, rows - first), columns,
            by_columns};
  }
  MatrixView columns_from(std::uint64_t first, std::uint64_t count) const {
    return transposed().rows_from(first, count).transposed();
  }
};

/// C = alpha A B + beta C.
template <class Buffer>
struct Product {
  MatrixView<Buffer> a;
  MatrixView<Buffer> b;
  MatrixView<Buffer> c;
  double alpha = 1;
  double beta = 0;

  std::uint64_t depth() const { return a.columns; }
  Product transposed() const { return {b.transposed(), a.transposed(), c.transposed(), alpha, beta}; }
  Product rows_from(std::uint64_t first, std::uint64_t count) const {
    return {a.rows_from(first, count), b, c.rows_from(first, count), alpha, beta};
  }
  Product columns_from(std::uint64_t first, std::uint64_t count) const {
    return {a, b.columns_from(first, count), c.columns_from(first, count), alpha, beta};
  }
  /// Some of the terms of each sum. Those before them must have been added.
  Product terms_from(std::uint64_t first, std::uint64_t count) const {
    return {a.columns_from(first, count), b.rows_from(first, count), c, alpha, first == 0 ? beta : 1};
  }
};

/// B becomes the X of A X = alpha B, where only one triangle of A counts.
template <class Buffer>
struct TriangularSystem {
  MatrixView<Buffer> a;
  MatrixView<Buffer> b;
  double alpha = 1;
  bool lower = false;
  bool unit_diagonal = false;
};

/// Cuts a product into some that do the same when run in order. None of their matrices spans more than `most_span`
/// elements, or has more than `most_elements` once its sides are rounded up to multiples of `padding`.
template <class Buffer>
void add_tiles(const Product<Buffer>& whole, std::uint64_t most_span, std::uint64_t most_elements,
               std::uint64_t padding, std::vector<Product<Buffer>>& tiles) {
  enum Side : std::uint8_t { rows, columns, depth };
  const auto halve = [&](Side side, std::uint64_t length) {
    const std::uint64_t half = std::bit_ceil(length) / 2;
    const auto part = side == rows      ? &Product<Buffer>::rows_from
                      : side == columns ? &Product<Buffer>::columns_from
                                        : &Product<Buffer>::terms_from;
    add_tiles((whole.*part)(0, half), most_span, most_elements, padding, tiles);
    add_tiles((whole.*part)(half, length - half), most_span, most_elements, padding, tiles);
  };
  const auto padded = [&](std::uint64_t length) { return (length + padding - 1) / padding * padding; };
  for (const auto& [matrix, down, across] :
       {std::tuple(whole.c, rows, columns), {whole.a, rows, depth}, {whole.b, depth, columns}}) {
    const bool too_large =
        std::max(matrix.rows, matrix.columns) > padding && padded(matrix.rows) > most_elements / padded(matrix.columns);
    if (!too_large && matrix.span() <= most_span) continue;
    const bool cuts_rows = too_large || matrix.lines() == 1 ? matrix.rows > matrix.columns : !matrix.by_columns;
    return cuts_rows ? halve(down, matrix.rows) : halve(across, matrix.columns);
  }
  tiles.push_back(whole);
}

}  // namespace clsel
