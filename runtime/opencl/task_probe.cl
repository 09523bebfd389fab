// A task whose result shows which record it got.
void echo(ulong index, uint record, __global uint* out) {
  if (get_local_id(0) == 0) out[index] = record + 1;
}
