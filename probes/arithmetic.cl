// Peak multiply-add rate for the type SCALAR, in each vector width.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define TIMES4(step) step step step step
#define EIGHT_CHAINS(action) action(0) action(1) action(2) action(3) action(4) action(5) action(6) action(7)

// Eight independent chains hide the latency of the arithmetic unit. They start from memory, so that the compiler
// can merge neither lanes nor work-items.
#define START(k) x##k = seeds[(i + k) % 64];
#define STEP(k) x##k = x##k * scale + shift;

// Each round is 16 multiply-adds on each of the eight chains.
#define RATE_KERNEL(name, T)                                                                            \
  __kernel void name(__global const T* seeds, __global T* out, SCALAR scale, SCALAR shift, int rounds) { \
    const size_t i = get_global_id(0);                                                                  \
    T x0, x1, x2, x3, x4, x5, x6, x7;                                                                   \
    EIGHT_CHAINS(START)                                                                                 \
    for (int round = 0; round < rounds; ++round) {                                                      \
      TIMES4(TIMES4(EIGHT_CHAINS(STEP)))                                                                \
    }                                                                                                   \
    out[i] = x0 + x1 + x2 + x3 + x4 + x5 + x6 + x7;                                                     \
  }

RATE_KERNEL(width1, SCALAR)
RATE_KERNEL(width2, JOIN(SCALAR, 2))
RATE_KERNEL(width4, JOIN(SCALAR, 4))
RATE_KERNEL(width8, JOIN(SCALAR, 8))
RATE_KERNEL(width16, JOIN(SCALAR, 16))
