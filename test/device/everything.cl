// Mixes all that a work-item can know about its place into its result.

uint blend(uint hash, size_t value) {
  return hash * 31u + (uint)value;
}

uint place(void) {
  uint hash = get_work_dim();
  for (uint d = 0; d < 3; ++d) {
    if (d >= get_work_dim()) continue;
    hash = blend(blend(blend(hash, get_global_id(d)), get_local_id(d)), get_group_id(d));
    hash = blend(blend(blend(blend(hash, get_global_size(d)), get_local_size(d)), get_num_groups(d)), get_global_offset(d));
  }
  return hash;
}

// The arrays have a row of `row` elements for each global id of dimension `split`.
size_t element(uint split, uint row) {
  size_t inner = 0;
  for (uint d = 0; d < get_work_dim(); ++d) {
    if (d != split) inner = inner * get_global_size(d) + get_global_id(d) - get_global_offset(d);
  }
  return get_global_id(split) * row + inner;
}

__kernel void everything(__global const uint* in, __global uint* out, __global uint* per_layer, __local uint* passed,
                         uint split, uint row, uint halo, uint count) {
  __local uint declared[64];
  const size_t i = element(split, row);
  const size_t lanes = get_local_size(0) * get_local_size(1) * get_local_size(2);
  const size_t lane = (get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0);
  const size_t reach = halo * row;
  passed[lane] = place();
  declared[lane] = in[i] + (i >= reach ? in[i - reach] : 0) + 3 * (i + reach < count ? in[i + reach] : 0);
  barrier(CLK_LOCAL_MEM_FENCE);
  out[i] = 7 * out[i] + passed[lanes - 1 - lane] + 5 * declared[(lane + 1) % lanes];
  if (lane == 0 && i % row == 0) per_layer[get_group_id(split)] = passed[0];
}
