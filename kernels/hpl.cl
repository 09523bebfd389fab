// HPL's random system of order n. Any entry can be computed again from its place, so the check needs no copy.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable

// Uniform between -0.5 and 0.5, from SplitMix64's output function. Column n is the right-hand side.
double entry(ulong row, ulong column, ulong n) {
  ulong bits = (row * (n + 1) + column + 1) * 0x9e3779b97f4a7c15UL;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9UL;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebUL;
  return (long)((bits ^ (bits >> 31)) >> 11) * 0x1p-53 - 0.5;
}

// Fills a slab, whose first `used` columns are the system's from `first` on. Beyond row n the system is the identity.
__kernel void generate(ulong n, ulong first, ulong used, int is_side, __global double* slab) {
  const size_t column = get_global_id(0), row = get_global_id(1);
  const bool random = row < n && column < used && (is_side || first + column < n);
  slab[row * get_global_size(0) + column] = random ? entry(row, first + column, n) : !is_side && row == first + column;
}

// For each row: the size of its residual, the sum of its entries' sizes, and the size of its right-hand side.
__kernel void residuals(ulong n, __global const double* x, __global double* sizes) {
  const size_t row = get_global_id(0);
  if (row >= n) return;
  double residual = -entry(row, n, n), sum = 0;
  for (ulong column = 0; column < n; ++column) {
    const double a = entry(row, column, n);
    residual += a * x[column];
    sum += fabs(a);
  }
  vstore3((double3)(fabs(residual), sum, fabs(entry(row, n, n))), row, sizes);
}
