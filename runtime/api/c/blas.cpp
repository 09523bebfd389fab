// Matrix products and triangular systems.

#include "api/c/handles.hpp"

using namespace clsel;
using c::guarded;
using c::required;

namespace {

// It is `rows` by `columns` as the call uses it, and must go with the call's `result`.
MatrixView<BufferRef> matrix_of(const clsel_matrix* given, const char* name, std::uint64_t rows, std::uint64_t columns,
                                const clsel_buffer& result) {
  const clsel_matrix view = c::sized(given, name);
  const clsel_buffer& buffer = required(view.buffer, name);
  if (buffer.shared != result.shared) reject("the matrices belong to different runtimes");
  if (buffer.type != result.type) reject("the matrices have different types");
  const bool column_major =
      c::enumerated<clsel_layout>(view.layout, CLSEL_COLUMN_MAJOR, "clsel_layout") == CLSEL_COLUMN_MAJOR;
  MatrixView<BufferRef> matrix{buffer.ref, view.offset, view.leading_dimension,
                               rows,       columns,     column_major != (view.transposed != 0)};
  if (matrix.pitch == 0) matrix.pitch = matrix.line_length();
  return matrix;
}

}  // namespace

clsel_status clsel_gemm_views(uint64_t m, uint64_t n, uint64_t k, double alpha, const clsel_matrix* a,
                              const clsel_matrix* b, double beta, const clsel_matrix* c) {
  return guarded([&] {
    const clsel_buffer& result = required(c::sized(c, "c").buffer, "c");
    const Gemm gemm{matrix_of(a, "a", m, k, result), matrix_of(b, "b", k, n, result), matrix_of(c, "c", m, n, result),
                    alpha, beta};
    with_session(*result.shared, [&](Session& session) { session.multiply(gemm, result.type); });
  });
}

clsel_status clsel_gemm(uint64_t m, uint64_t n, uint64_t k, double alpha, clsel_buffer* a, clsel_buffer* b, double beta,
                        clsel_buffer* c) {
  std::array<clsel_matrix, 3> views{};
  const clsel_status status = guarded([&] {
    if (const BufferRef own = required(c, "c").ref; own == required(a, "a").ref || own == required(b, "b").ref)
      reject("matrix C needs a buffer of its own");
    const auto filling = [](char name, clsel_buffer* buffer, std::uint64_t rows, std::uint64_t columns) {
      const std::uint64_t elements = buffer->ref.bytes / buffer->element_bytes();
      if (columns == 0 || elements % columns != 0 || elements / columns != rows)
        reject("matrix {} is {} by {}, but its buffer has {} elements; for a part of a buffer, give a view", name, rows,
               columns, elements);
      return clsel_matrix{sizeof(clsel_matrix), buffer};
    };
    views = {filling('A', a, m, k), filling('B', b, k, n), filling('C', c, m, n)};
  });
  const auto& [left, right, result] = views;
  return status != CLSEL_OK ? status : clsel_gemm_views(m, n, k, alpha, &left, &right, beta, &result);
}

clsel_status clsel_trsm(clsel_side side, clsel_triangle triangle, clsel_diagonal diagonal, uint64_t m, uint64_t n,
                        double alpha, const clsel_matrix* a, const clsel_matrix* b) {
  return guarded([&] {
    const clsel_buffer& result = required(c::sized(b, "b").buffer, "b");
    const bool right = c::enumerated<clsel_side>(side, CLSEL_RIGHT, "clsel_side") == CLSEL_RIGHT;
    const bool lower = c::enumerated<clsel_triangle>(triangle, CLSEL_LOWER, "clsel_triangle") == CLSEL_LOWER;
    const std::uint64_t order = right ? n : m;
    Trsm trsm{matrix_of(a, "a", order, order, result), matrix_of(b, "b", m, n, result), alpha,
              lower != (a->transposed != 0),
              c::enumerated<clsel_diagonal>(diagonal, CLSEL_UNIT, "clsel_diagonal") == CLSEL_UNIT};
    if (right) trsm = {trsm.a.transposed(), trsm.b.transposed(), alpha, !trsm.lower, trsm.unit_diagonal};
    with_session(*result.shared, [&](Session& session) { session.solve(trsm, result.type); });
  });
}
