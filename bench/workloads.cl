// Benchmark kernels in integer arithmetic, so that all vendors agree to the bit. Item i goes to out[i - base].

// The same work for every item.
__kernel void regular(__global uint* out, uint base, uint steps) {
  uint x = get_global_id(0);
  for (uint i = 0; i < steps; ++i) x = (x * 1664525u + 1013904223u) ^ (x >> 7);
  out[get_global_id(0) - base] = x;
}

// The Mandelbrot set at 1024 by 1024, with 12 fraction bits: 1 to `steps` iterations an item.
__kernel void mandelbrot(__global uint* out, uint base, uint steps) {
  const int cx = (int)(get_global_id(0) % 1024) * 12 - 9216;
  const int cy = (int)(get_global_id(0) / 1024 % 1024) * 10 - 5120;
  int x = 0, y = 0;
  uint i = 0;
  for (; i < steps && x * x + y * y < 4 << 24; ++i) {
    const int next_x = ((x * x - y * y) >> 12) + cx;
    y = ((x * y) >> 11) + cy;
    x = next_x;
  }
  out[get_global_id(0) - base] = i;
}

// `regular`, but every item needs a whole table.
__kernel void lookup(__global uint* out, __global const uint* table, uint mask, uint steps) {
  uint x = get_global_id(0);
  for (uint i = 0; i < steps; ++i) x = (x * 1664525u + 1013904223u) ^ (x >> 7);
  out[get_global_id(0)] = x + table[x & mask];
}
