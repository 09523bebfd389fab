// The kernels behind T and the launch latency. Changing their work changes what P means: raise probe_version.

#define TIMES4(step) step step step step
#define TIMES64(step) TIMES4(TIMES4(TIMES4(step)))

// A plain scalar kernel as most programs have them: a load, 64 multiply-adds and a store.
// With scale = 1 it adds exactly 64 * shift on any device, fused or not.
__kernel void iterate(__global float* data, float scale, float shift) {
  const size_t i = get_global_id(0);
  float x = data[i];
  TIMES64(x = mad(x, scale, shift);)
  data[i] = x;
}

__kernel void count_launch(__global uint* launches) {
  ++launches[0];
}
