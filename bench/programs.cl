// The kernels of bench-program and bench-stencil-mpi. All but the stencil work on integers, so results are exact.

uint mix_in(uint x, uint rounds) {
  for (uint i = 0; i < rounds; ++i) x = (x ^ (x >> 13)) * 2654435761u + i;
  return x;
}

// Each work-item takes a time in proportion to `rounds`.
__kernel void churn(__global uint* out, uint seed, uint rounds) {
  const size_t i = get_global_id(0);
  out[i] = mix_in(seed + i, rounds);
}

// One step of a frame's way through a pipeline.
__kernel void filter(__global const uint* in, __global uint* out, uint salt) {
  const size_t i = get_global_id(0);
  out[i] = 3 * in[i] + salt;
}

// The inner cells of a plate of `width` + 2 columns. Its rim keeps its values.
__kernel void relax(__global const float* in, __global float* out, int width) {
  const int pitch = width + 2;
  const int i = (get_global_id(1) + 1) * pitch + get_global_id(0) + 1;
  out[i] = 0.25f * (in[i - 1] + in[i + 1] + in[i - pitch] + in[i + pitch]);
}

__kernel void add_one(__global uint* values) { values[get_global_id(0)] += 1; }

// These three touch a part of a square matrix.

__kernel void column(__global const uint* in, __global uint* out, int side) {
  const int i = get_global_id(0) * side + 5;
  out[i] = in[i] + 1;
}

__kernel void tile(__global const uint* in, __global uint* out, int side) {
  const int i = (get_global_id(1) + 64) * side + get_global_id(0) + 128;
  out[i] = in[i] + 1;
}

__kernel void transpose(__global const uint* in, __global uint* out, int side) {
  const int x = get_global_id(0), y = get_global_id(1);
  out[x * side + y] = in[y * side + x] + 1;
}

// The data decides where these three read or write, and each element takes `rounds`.

__kernel void histogram(__global const uint* in, __global uint* bins, uint rounds) {
  atomic_inc(bins + mix_in(in[get_global_id(0)], rounds) % 1024);
}

__kernel void scatter(__global const uint* places, __global uint* out, uint rounds) {
  const uint place = places[get_global_id(0)];
  out[place] += mix_in(place, rounds);
}

__kernel void sparse_product(__global const uint* starts, __global const uint* columns, __global const uint* x,
                             __global uint* y, uint rounds) {
  const size_t row = get_global_id(0);
  uint sum = 0;
  for (uint at = starts[row]; at < starts[row + 1]; ++at) sum += mix_in(x[columns[at]], rounds);
  y[row] += sum;
}
