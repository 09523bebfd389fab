// Small programs with known answers. Each work-item writes one number, which the host computes too.

uint next_random(uint x) {
  return x * 1664525u + 1013904223u;
}

// Integer arithmetic in a loop that no compiler can shorten.
__kernel void loop(__global uint* out, uint steps) {
  uint x = get_global_id(0);
  for (uint i = 0; i < steps; ++i) x = next_random(x) ^ (x >> 7);
  out[get_global_id(0)] = x;
}

// Work-item functions under an offset, local memory, a barrier and exact floating-point arithmetic.
__kernel void groups(__global uint* out, uint offset) {
  __local float shared[64];
  const size_t lane = get_local_id(0);
  const float id = get_global_id(0);
  shared[lane] = id * id + 0.5f;
  barrier(CLK_LOCAL_MEM_FENCE);
  const uint mirrored = 2.0f * shared[get_local_size(0) - 1 - lane];
  out[get_global_id(0) - offset] = mirrored + get_group_id(0) + get_global_offset(0);
}

__kernel void atomics(__global uint* out, uint amount) {
  atomic_add(&out[get_global_id(0) % 4], amount);
}
