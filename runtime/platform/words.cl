// Copies and fills of large buffers, which the devices hold.

__kernel void clsel_copy(__global uint* to, __global const uint* from, ulong count) {
  if (get_global_id(0) < count) to[get_global_id(0)] = from[get_global_id(0)];
}

__kernel void clsel_fill(__global uint* to, uint word, ulong count) {
  if (get_global_id(0) < count) to[get_global_id(0)] = word;
}
