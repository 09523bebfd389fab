// The orthonormal DCT-II of each 8x8 block of an image. PIXEL is uchar, ushort or float.

// Ck = cos(k * pi / 16) / 2
#define C1 0.49039264f
#define C2 0.46193977f
#define C3 0.41573481f
#define C4 0.35355339f
#define C5 0.27778512f
#define C6 0.19134172f
#define C7 0.09754516f

// The transform along one row. Each sample adds its weight to all eight frequencies.
float8 transform_row(float8 row) {
  return row.s0 * (float8)(C4, C1, C2, C3, C4, C5, C6, C7) +
         row.s1 * (float8)(C4, C3, C6, -C7, -C4, -C1, -C2, -C5) +
         row.s2 * (float8)(C4, C5, -C6, -C1, -C4, C7, C2, C3) +
         row.s3 * (float8)(C4, C7, -C2, -C5, C4, C3, -C6, -C1) +
         row.s4 * (float8)(C4, -C7, -C2, C5, C4, -C3, -C6, C1) +
         row.s5 * (float8)(C4, -C5, -C6, C1, -C4, -C7, C2, -C3) +
         row.s6 * (float8)(C4, -C3, C6, C7, -C4, C1, -C2, C5) +
         row.s7 * (float8)(C4, -C1, C2, -C3, C4, -C5, C6, -C7);
}

// One work-item for each block. `blocks_across` is the image's width over 8.
__kernel void dct8x8(__global const PIXEL* image, __global float* coefficients, uint blocks_across) {
  const size_t corner = get_global_id(1) * 8 * blocks_across + get_global_id(0);
#define ROW(y) convert_float8(vload8(corner + y * (size_t)blocks_across, image))
#define STORE(v, row) vstore8(transform_row(row), corner + v * (size_t)blocks_across, coefficients)

  // Down the columns, all eight at once. Even frequencies see the sums of mirrored rows, odd ones the differences.
  const float8 s0 = ROW(0) + ROW(7), d0 = ROW(0) - ROW(7);
  const float8 s1 = ROW(1) + ROW(6), d1 = ROW(1) - ROW(6);
  const float8 s2 = ROW(2) + ROW(5), d2 = ROW(2) - ROW(5);
  const float8 s3 = ROW(3) + ROW(4), d3 = ROW(3) - ROW(4);
  STORE(0, C4 * (s0 + s1 + s2 + s3));
  STORE(1, C1 * d0 + C3 * d1 + C5 * d2 + C7 * d3);
  STORE(2, C2 * (s0 - s3) + C6 * (s1 - s2));
  STORE(3, C3 * d0 - C7 * d1 - C1 * d2 - C5 * d3);
  STORE(4, C4 * (s0 - s1 - s2 + s3));
  STORE(5, C5 * d0 - C1 * d1 + C7 * d2 + C3 * d3);
  STORE(6, C6 * (s0 - s3) - C2 * (s1 - s2));
  STORE(7, C7 * d0 - C5 * d1 + C3 * d2 - C1 * d3);
}
