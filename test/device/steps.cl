// The launches of sequences.hpp. A work-item does one row. The heads differ in what the shifting must cope with.

#define SCALARS uint kind, uint salt, uint count, uint row, uint reach, uint table_words
#define FOR_ROW for (size_t i = get_global_id(0) * row; i < (get_global_id(0) + 1) * row; ++i)

__kernel void smooth(__global const uint* const restrict a, __global uint* restrict b, SCALARS) {
  FOR_ROW b[i] = salt + a[i] + (i >= reach ? 3 * a[i - reach] : 0) + (i + reach < count ? 5 * a[i + reach] : 0);
}

kernel void blend(global uint* a, global const uint* table, SCALARS);
kernel void blend(global uint* a,  // a comment with ) and {
                  global const uint* table, SCALARS)
{
  FOR_ROW a[i] = 7 * a[i] + salt + table[a[i] % table_words];
}

__kernel __attribute__((reqd_work_group_size(8, 1, 1))) void add_up(__global const uint* a, __global uint* bins, SCALARS) {
  __local uint sums[16];
  for (size_t bin = get_local_id(0); bin < 16; bin += 8) sums[bin] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  FOR_ROW atomic_add(&sums[a[i] % 16], a[i] >> 8);
  barrier(CLK_LOCAL_MEM_FENCE);
  for (size_t bin = get_local_id(0); bin < 16; bin += 8) atomic_add(&bins[bin], sums[bin]);
}

__kernel void find_least(__global const uint* a, volatile __global uint* bins, SCALARS) {
  FOR_ROW atomic_min(&bins[a[i] % 16], a[i] ^ salt);
}

__kernel void scramble(__global const uint* a, __global uint* b, SCALARS) {
  FOR_ROW b[i] += a[count - 1 - i] ^ salt;
}

__kernel void scatter(__global const uint* a, __global uint* b, SCALARS) { FOR_ROW b[(i + salt) % count] += a[i]; }

__kernel void search(__global const uint* a, __global uint* hits, SCALARS) {
  FOR_ROW if ((a[i] ^ salt) % count == 0) atomic_inc(hits);
}
