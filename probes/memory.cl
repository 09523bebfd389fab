// Bandwidth of global and local memory, and the rate of atomics.

#define TIMES4(step) step step step step
#define TIMES16(step) TIMES4(TIMES4(step))

// Small whole numbers, so that sums are exact.
__kernel void fill(__global float* data) {
  const size_t i = get_global_id(0);
  data[i] = (float)(i % 251);
}

float total1(float x) { return x; }
float total4(float4 x) { return x.x + x.y + x.z + x.w; }
float total16(float16 x) { return total4(x.s0123 + x.s4567 + x.s89ab + x.scdef); }

// Each work-item sums 16 elements that lie a work-group apart, so each work-group reads one contiguous block.
#define READ_KERNEL(name, T, total)                                                \
  __kernel void name(__global const T* data, __global float* sums) {               \
    const size_t step = get_local_size(0);                                         \
    __global const T* next = data + 16 * step * get_group_id(0) + get_local_id(0); \
    T sum = 0;                                                                     \
    TIMES16(sum += *next; next += step;)                                           \
    sums[get_global_id(0)] = total(sum);                                           \
  }

READ_KERNEL(read1, float, total1)
READ_KERNEL(read4, float4, total4)
READ_KERNEL(read16, float16, total16)

// Each round reads 16 float4 of a tile whose element j holds j. Where it reads depends on the round, so the loads
// cannot leave the loop.
__kernel void read_local(__global float* sums, int rounds) {
  __local float4 tile[512];
  for (size_t j = get_local_id(0); j < 512; j += get_local_size(0)) tile[j] = (float)j;
  barrier(CLK_LOCAL_MEM_FENCE);
  float4 sum = 0;
  for (int round = 0; round < rounds; ++round) {
    __local const float4* next = tile + (get_local_id(0) + round) % 256;
    float4 part = 0;
    TIMES16(part += *next; next += 16;)
    sum += part;
  }
  sums[get_global_id(0)] = total4(sum) / 4;
}

__kernel void count(__global uint* counters, uint mask, int rounds) {
  const uint i = get_global_id(0);
  for (int round = 0; round < rounds; ++round) atomic_inc(&counters[(i + 32 * round) & mask]);
}
