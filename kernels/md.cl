// Lennard-Jones forces with a cut-off, in reduced units. One work-group does one patch of atoms.

// Atoms that follow each other in one row of cells, and the atoms of the nine rows of cells around them.
typedef struct {
  uint first;
  uint count;
  uint begin[9];
  uint end[9];
} Patch;

// Positions are integers that wrap around, in steps of `unit`. So the distance of near atoms is exact, however far
// from the origin they are. Each result is a force, and the atom's half of its pairs' energy.
void forces(ulong index, Patch patch, __global const uint4* positions, __global float4* results, float unit,
            float cutoff) {
  const uint lane = get_local_id(0);
  const uint atom = patch.first + min(lane, patch.count - 1);
  const uint4 own = positions[atom];
  const float cutoff2 = cutoff * cutoff;
  const float at_cutoff = 1 / (cutoff2 * cutoff2 * cutoff2);
  // The energy is shifted to 0 at the cut-off, so that pairs that cross it conserve the total.
  const float shift = 2 * at_cutoff * (at_cutoff - 1);

  float4 sum = 0;
#pragma unroll
  for (int row = 0; row < 9; ++row) {
    for (uint other = patch.begin[row]; other < patch.end[row]; ++other) {
      const float4 d = unit * convert_float4(as_int4(own - positions[other]));
      const float r2 = d.x * d.x + d.y * d.y + d.z * d.z;
      if (r2 < cutoff2 && other != atom) {
        const float inverse2 = 1 / r2;
        const float inverse6 = inverse2 * inverse2 * inverse2;
        const float push = 24 * inverse2 * inverse6 * (2 * inverse6 - 1);
        sum += (float4)(push * d.xyz, 2 * inverse6 * (inverse6 - 1) - shift);
      }
    }
  }
  results[index * get_local_size(0) + lane] = sum;
}

// The same without a queue.
__kernel void forces_launch(__global const Patch* patches, __global const uint4* positions, __global float4* results,
                            float unit, float cutoff) {
  forces(get_group_id(0), patches[get_group_id(0)], positions, results, unit, cutoff);
}
