// Five kernels as people write them, without a thought for clsel.

#define TILE 16

__kernel void product(__global const float* a, __global const float* b, __global float* c, int n) {
  __local float left[TILE][TILE];
  __local float right[TILE][TILE];
  const int x = get_local_id(0), y = get_local_id(1);
  const int column = get_group_id(0) * TILE + x, row = get_group_id(1) * TILE + y;
  float sum = 0;
  for (int k = 0; k < n; k += TILE) {
    left[y][x] = a[row * n + k + x];
    right[y][x] = b[(k + y) * n + column];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < TILE; ++i) sum += left[y][i] * right[i][x];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  c[row * n + column] = sum;
}

float cell(__global const float* grid, int x, int y, int n) { return grid[clamp(y, 0, n - 1) * n + clamp(x, 0, n - 1)]; }

__kernel void stencil(__global const float* in, __global float* out, int n) {
  const int x = get_global_id(0), y = get_global_id(1);
  if (x >= n || y >= n) return;
  out[y * n + x] = (cell(in, x - 1, y, n) + cell(in, x + 1, y, n) + cell(in, x, y - 1, n) + cell(in, x, y + 1, n)) / 4;
}

__kernel void transpose(__global const float* in, __global float* out, int n) {
  const int x = get_global_id(0), y = get_global_id(1);
  if (x < n && y < n) out[x * n + y] = in[y * n + x];
}

__kernel void reduction(__global const float* in, __global float* sums, __local float* partial, uint count) {
  const size_t lane = get_local_id(0);
  partial[lane] = get_global_id(0) < count ? in[get_global_id(0)] : 0;
  for (size_t half_size = get_local_size(0) / 2; half_size > 0; half_size /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < half_size) partial[lane] += partial[lane + half_size];
  }
  if (lane == 0) sums[get_group_id(0)] = partial[0];
}

__kernel void nbody(__global const float4* bodies, __global float4* pulls, int count) {
  const float4 own = bodies[get_global_id(0)];
  float4 pull = 0;
  for (int other = 0; other < count; ++other) {
    const float3 d = bodies[other].xyz - own.xyz;
    const float inverse = rsqrt(dot(d, d) + 0.01f);
    pull.xyz += d * (bodies[other].w * inverse * inverse * inverse);
  }
  pulls[get_global_id(0)] = pull;
}
