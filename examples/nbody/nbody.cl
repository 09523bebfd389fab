// Stars of equal mass that attract each other. A position's fourth component is unused.

// Each work-item sums the pull of all stars on its own. The strongest pull goes into *strongest, where the host reads
// it to choose the time step. Positive floats order like their bits, so an integer atomic finds it.
__kernel void pull(__global const float4* positions, __global float4* accelerations, __global int* strongest,
                   float softening) {
  const int star = get_global_id(0);
  const int stars = get_global_size(0);
  const float4 here = positions[star];
  float4 sum = 0;
  for (int other = 0; other < stars; ++other) {
    const float4 way = positions[other] - here;
    const float nearness = rsqrt(dot(way, way) + softening * softening);
    sum += way * (nearness * nearness * nearness);
  }
  sum /= stars;
  accelerations[star] = sum;

  const int strength = as_int(length(sum));
  if (strength > *strongest) atomic_max(strongest, strength);
}

// One step of the semi-implicit Euler method.
__kernel void move(__global float4* positions, __global float4* velocities, __global const float4* accelerations,
                   float dt) {
  const int star = get_global_id(0);
  velocities[star] += dt * accelerations[star];
  positions[star] += dt * velocities[star];
}
