// A lattice-Boltzmann fluid (D2Q9) in a periodic box. Two streams run against each other and roll up into vortices.
//
// A row of the lattice holds its nine populations one after the other, so that it is one slice of 9 * width floats.

#define DIRECTIONS 9
#define SPEED 0.08f      // Of the streams, in cells for each step.
#define RELAXATION 1.9f  // Below 2. The higher, the less viscous.

__constant int dx[DIRECTIONS] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
__constant int dy[DIRECTIONS] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
__constant float weights[DIRECTIONS] = {4.f / 9,  1.f / 9,  1.f / 9,  1.f / 9, 1.f / 9,
                                        1.f / 36, 1.f / 36, 1.f / 36, 1.f / 36};

float ramp(float value) { return value < -1 ? -1 : value > 1 ? 1 : value; }

float equilibrium(int q, float density, float ux, float uy) {
  const float along = 3 * (dx[q] * ux + dy[q] * uy);
  return weights[q] * density * (1 + along + along * along / 2 - 1.5f * (ux * ux + uy * uy));
}

__kernel void flow(__global const float* now, __global float* next, __global uchar* picture, int step) {
  const int x = get_global_id(0), y = get_global_id(1);
  const int width = get_global_size(0), height = get_global_size(1);
  const int left = x == 0 ? width - 1 : x - 1, right = x == width - 1 ? 0 : x + 1;
  const int above = y == 0 ? height - 1 : y - 1, below = y == height - 1 ? 0 : y + 1;

  // Each population streams in from the neighbour behind it.
#define AT(q, column, row) now[((row) * DIRECTIONS + (q)) * width + (column)]
  float f[DIRECTIONS] = {AT(0, x, y),         AT(1, left, y),      AT(2, x, above),
                         AT(3, right, y),     AT(4, x, below),     AT(5, left, above),
                         AT(6, right, above), AT(7, right, below), AT(8, left, below)};
  if (step == 0) {
    const float ux = SPEED * ramp(40 * (0.25f - fabs((y + 0.5f) / height - 0.5f)));
    const float uy = SPEED / 20 * (4 * fabs((float)x / width - 0.5f) - 1);
#pragma unroll
    for (int q = 0; q < DIRECTIONS; ++q) f[q] = equilibrium(q, 1, ux, uy);
  }

  const float density = f[0] + f[1] + f[2] + f[3] + f[4] + f[5] + f[6] + f[7] + f[8];
  const float ux = (f[1] - f[3] + f[5] - f[6] - f[7] + f[8]) / density;
  const float uy = (f[2] - f[4] + f[5] + f[6] - f[7] - f[8]) / density;
#pragma unroll
  for (int q = 0; q < DIRECTIONS; ++q)
    next[(y * DIRECTIONS + q) * width + x] = f[q] + RELAXATION * (equilibrium(q, density, ux, uy) - f[q]);
  picture[y * width + x] = (uchar)(128 + 127 * ramp(uy / SPEED));
}
