// An ordinary OpenCL kernel: nothing in it knows that the launch may be split.
__kernel void mandelbrot(__global uchar* picture, int limit) {
  const size_t x = get_global_id(0);
  const size_t y = get_global_id(1);
  const float2 c = (float2)(-2.25f + 3.0f * x / get_global_size(0), -1.125f + 2.25f * y / get_global_size(1));
  float2 z = 0;
  int steps = 0;
  for (; steps < limit && z.x * z.x + z.y * z.y < 4; ++steps) z = (float2)(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;
  picture[y * get_global_size(0) + x] = steps == limit ? 0 : min(255, 24 + 6 * steps);
}
