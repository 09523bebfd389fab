// An ordinary OpenCL kernel: nothing in it knows that the launch may be split.
// It uses 24 fraction bits in integers, because near the set's edge the vendors' rounding would change pixels.
#define ONE (1L << 24)

__kernel void mandelbrot(__global uchar* picture, int limit) {
  const size_t column = get_global_id(0);
  const size_t row = get_global_id(1);
  const long cx = (long)(3 * ONE * column / get_global_size(0)) - 9 * ONE / 4;
  const long cy = (long)(9 * ONE / 4 * row / get_global_size(1)) - 9 * ONE / 8;
  long x = 0, y = 0;
  int steps = 0;
  for (; steps < limit && x * x + y * y < 4 * ONE * ONE; ++steps) {
    const long next_x = ((x * x - y * y) >> 24) + cx;
    y = ((x * y) >> 23) + cy;
    x = next_x;
  }
  picture[row * get_global_size(0) + column] = steps == limit ? 0 : min(255, 24 + 6 * steps);
}
