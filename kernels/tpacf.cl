// Counts pairs of directions by their distance. Directions are unit vectors in fixed point, offset to be positive, so
// every device finds exactly the same squared chords.

#define MOST_BINS 64

ulong squared_chord(uint4 a, uint4 b) {
  const ulong4 d = convert_ulong4(abs_diff(a, b));
  return d.x * d.x + d.y * d.y + d.z * d.z;
}

// Not every device has 64-bit atomics, so the halves are added one by one.
void add_wide(volatile __global ulong* counter, uint amount) {
  volatile __global uint* halves = (volatile __global uint*)counter;
  if (atomic_add(&halves[0], amount) > UINT_MAX - amount) atomic_inc(&halves[1]);
}

// Work-item i pairs `own[i]` with `others[(i + k) % other_count]` for k from `first` to `end`, which gives all
// work-items the same work, also within one catalogue. `edges` has MOST_BINS + 1 ascending squared chords, of which
// `bins` + 1 are used and the rest are ULONG_MAX.
__kernel void count_pairs(__global const uint4* own, uint own_count, __global const uint4* others, uint other_count,
                          uint first, uint end, __constant ulong* edges, uint bins, __global ulong* counts) {
  __local uint group_counts[MOST_BINS];
  const size_t i = get_global_id(0);
  const size_t lane = get_local_id(0);
  if (lane < MOST_BINS) group_counts[lane] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);

  if (i < own_count) {
    const uint4 point = own[i];
    const ulong nearest = edges[0];
    const ulong farthest = edges[bins];
    uint j = (i + first) % other_count;
    for (uint k = first; k < end; ++k) {
      const ulong chord = squared_chord(point, others[j]);
      j = j + 1 == other_count ? 0 : j + 1;
      if (chord < nearest || chord >= farthest) continue;
      uint bin = 0;
      for (uint step = MOST_BINS / 2; step > 0; step /= 2) bin += chord >= edges[bin + step] ? step : 0;
      atomic_inc(&group_counts[bin]);
    }
  }

  barrier(CLK_LOCAL_MEM_FENCE);
  if (lane < bins && group_counts[lane] > 0) add_wide(&counts[lane], group_counts[lane]);
}
