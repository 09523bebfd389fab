// Sums an image. PIXEL is uchar or ushort.

// Each work-group adds up `rounds` pixels for each of its work-items and writes one total. The local size is a
// power of two, and `rounds` at most 65,536 so that a work-item's own sum fits 32 bits.
__kernel void sum_pixels(__global const PIXEL* pixels, ulong count, uint rounds, __local ulong* partial,
                         __global ulong* totals) {
  const size_t lane = get_local_id(0);
  const size_t lanes = get_local_size(0);
  const ulong first = (ulong)get_group_id(0) * lanes * rounds;

  // Neighbouring work-items read neighbouring runs of 16 pixels.
  uint16 runs = 0;
  uint rest = 0;
  for (uint round = 0; round < rounds; round += 16) {
    const ulong start = first + round * lanes + 16 * lane;
    if (start + 16 <= count) {
      runs += convert_uint16(vload16(0, pixels + start));
    } else {
      for (ulong i = start; i < count; ++i) rest += pixels[i];
    }
  }
  const uint4 quarter = runs.s0123 + runs.s4567 + runs.s89ab + runs.scdef;
  partial[lane] = quarter.x + quarter.y + quarter.z + quarter.w + rest;

  for (size_t reach = lanes / 2; reach > 0; reach /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < reach) partial[lane] += partial[lane + reach];
  }
  if (lane == 0) totals[get_group_id(0)] = partial[0];
}
