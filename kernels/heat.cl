// One explicit step of the heat equation on a plate with insulated edges. `rate` is stable up to 1/4.
__kernel void heat_step(__global const float* before, __global float* after, uint width, uint height, float rate) {
  const size_t x = get_global_id(0);
  const size_t y = get_global_id(1);
  if (x >= width || y >= height) return;
  const size_t i = y * width + x;
  const float here = before[i];
  // At an edge the missing neighbour is as warm as the cell itself, so nothing flows out.
  const float across = before[i - (x > 0)] + before[i + (x + 1 < width)];
  const float down = before[y > 0 ? i - width : i] + before[y + 1 < height ? i + width : i];
  after[i] = here + rate * (across + down - 4 * here);
}
