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
