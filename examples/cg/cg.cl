// Conjugate gradients for A x = b, where A is a sparse matrix in CSR form. x starts at 0, so the residual r starts at b.
//
// Each work-group leaves its part of a dot product in `parts`, and `total` adds them. rr and pq keep the products of
// every step.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable

#define GROUP 256

void sum_group(double term, __local double* terms, __global double* parts) {
  terms[get_local_id(0)] = term;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (get_local_id(0) != 0) return;
  double sum = 0;
  for (int i = 0; i < GROUP; ++i) sum += terms[i];
  parts[get_group_id(0)] = sum;
}

// 0 once the solution is exact.
double ratio(double a, double b) { return b != 0 ? a / b : 0; }

// Moves x and r along the last direction p, for which q = A p.
__kernel void advance(__global double* x, __global double* r, __global const double* p, __global const double* q,
                      __global const double* rr, __global const double* pq, __global double* parts, int step) {
  __local double terms[GROUP];
  const size_t i = get_global_id(0);
  const double length = step > 0 ? ratio(rr[step - 1], pq[step - 1]) : 0;
  x[i] += length * p[i];
  r[i] -= length * q[i];
  sum_group(r[i] * r[i], terms, parts);
}

// Finds the next direction.
__kernel void turn(__global double* p, __global const double* r, __global const double* rr, int step) {
  const size_t i = get_global_id(0);
  p[i] = r[i] + (step > 0 ? ratio(rr[step], rr[step - 1]) : 0) * p[i];
}

__kernel void multiply(__global const int* starts, __global const int* columns, __global const double* values,
                       __global const double* p, __global double* q, __global double* parts) {
  __local double terms[GROUP];
  const size_t row = get_global_id(0);
  double sum = 0;
  for (int at = starts[row]; at < starts[row + 1]; ++at) sum += values[at] * p[columns[at]];
  q[row] = sum;
  sum_group(p[row] * sum, terms, parts);
}

__kernel void total(__global const double* parts, int count, __global double* history, int step) {
  double sum = 0;
  for (int i = 0; i < count; ++i) sum += parts[i];
  history[step] = sum;
}
