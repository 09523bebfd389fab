// Finds what a chunk has changed, in the records of model/changes.hpp. UNIT is an unsigned integer type.

// A work-item takes one block. `first` and `count` are in units of the two copies, and `offset` is the first unit's
// place in the whole buffer. `*size` counts the bytes of the records.
__kernel void find_changes(__global const UNIT* before, __global const UNIT* after, ulong first, ulong count,
                           ulong offset, __global UNIT* records, __global uint* size) {
  const ulong start = get_global_id(0) * 64;
  before += first + start;
  after += first + start;
  ulong mask = 0;
  uint changed = 0;
  for (uint i = 0; i < 64 && start + i < count; ++i) {
    if (before[i] == after[i]) continue;
    mask |= 1UL << i;
    ++changed;
  }
  if (changed == 0) return;

  __global UNIT* next = records + atomic_add(size, 16 + changed * (uint)sizeof(UNIT)) / sizeof(UNIT);
  for (uint bit = 0; bit < 64; bit += 8 * sizeof(UNIT)) *next++ = (UNIT)((offset + start * sizeof(UNIT)) >> bit);
  for (uint bit = 0; bit < 64; bit += 8 * sizeof(UNIT)) *next++ = (UNIT)(mask >> bit);
  for (uint i = 0; i < 64; ++i) {
    if ((mask >> i & 1) != 0) *next++ = after[i];
  }
}
