// The data movement of a right-looking LU factorisation; CLBlast does its arithmetic.
//
// A slab holds `width` columns, row by row. Its `rows` active rows lie last first, so that they always start at the
// slab's first element, where CLBlast needs no copy of them. Each step takes `block` pivot rows from their end.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable

// Copies the block column that starts at the slab's column `first`, column by column, as LAPACK wants it.
__kernel void extract_panel(__global const double* slab, ulong width, ulong first, ulong rows, __global double* panel) {
  const size_t row = get_global_id(0), column = get_global_id(1);
  if (row < rows) panel[column * rows + row] = slab[(rows - 1 - row) * width + first + column];
}

// Copies a factorised panel's multipliers for `count` of the slabs' rows, from `first` on.
__kernel void take_multipliers(__global const double* panel, ulong rows, ulong first, ulong count,
                               __global double* multipliers) {
  const size_t row = get_global_id(0), column = get_global_id(1);
  if (row < count) multipliers[column * count + row] = panel[column * rows + rows - 1 - first - row];
}

// Pivot i comes from the panel's row moves[i].x. If that lies below the diagonal block, the row moves[i].y of that
// block takes its place. So no work-item writes what another reads. The pivot rows go to `pivots`, and to the rows of
// the slab that the previous step has left free.
__kernel void swap_rows(__global double* slab, ulong rows, __global const uint2* moves, __global double* pivots) {
  const size_t column = get_global_id(0), width = get_global_size(0);
  const size_t i = get_global_id(1), block = get_global_size(1);
  const uint2 move = moves[i];
  __global double* source = slab + (rows - 1 - move.x) * width + column;
  pivots[i * width + column] = slab[(rows + i) * width + column] = *source;
  if (move.x >= block) *source = slab[(rows - 1 - move.y) * width + column];
}

// Where the pivot row with a number lies in a slab, once its step is over.
size_t finished_row(size_t number, ulong order, ulong block) { return order - number / block * block + number % block; }

// Copies the finished right-hand sides of a slab into those columns of `x` that start at `first`.
__kernel void take_sides(__global const double* slab, ulong width, ulong block, ulong first, ulong sides,
                         __global double* x) {
  const size_t column = get_global_id(0), number = get_global_id(1);
  x[number * sides + first + column] = slab[finished_row(number, get_global_size(1), block) * width + column];
}

// Takes what the block of unknowns from number `solved` on contributes from the rows above it. Its coefficients start
// at the slab's column `first`.
__kernel void substitute(__global const double* slab, ulong width, ulong first, ulong order, ulong block, ulong solved,
                         ulong sides, __global double* x) {
  const size_t number = get_global_id(0) / sides, side = get_global_id(0) % sides;
  if (number >= solved) return;
  __global const double* coefficients = slab + finished_row(number, order, block) * width + first;
  double sum = 0;
  for (size_t j = 0; j < block; ++j) sum += coefficients[j] * x[(solved + j) * sides + side];
  x[number * sides + side] -= sum;
}
