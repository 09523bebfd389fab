// A box blur of a grey picture. It has no declarations, so clsel infers that a row needs its neighbours.

__kernel void chequer(__global uchar* picture, int width) {
  const int x = get_global_id(0), y = get_global_id(1);
  picture[y * width + x] = (x / 16 + y / 16) % 2 * 255;
}

__kernel void blur(__global const uchar* in, __global uchar* out, int width, int height) {
  const int x = get_global_id(0), y = get_global_id(1);
  int sum = 0;
  for (int dy = -RADIUS; dy <= RADIUS; ++dy) {
    for (int dx = -RADIUS; dx <= RADIUS; ++dx) sum += in[clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1)];
  }
  out[y * width + x] = sum / ((2 * RADIUS + 1) * (2 * RADIUS + 1));
}
