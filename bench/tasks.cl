// About the smallest task there can be.
void scramble(ulong index, uint record, __global uint* out) { out[index] = record * 2654435761u + 1; }

__kernel void scramble_one(uint index, uint record, __global uint* out) { scramble(index, record, out); }
