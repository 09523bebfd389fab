// One pass of a memory test: each word is compared with the last pattern, and gets the next.

#define WORDS_PER_ITEM 8

// A pattern is (source, seed, mask, 0).
#define NOTHING 0
#define ZEROS 1
#define OWN_ADDRESS 2
#define RANDOM 3

ulong word_of(ulong4 pattern, ulong address) {
  ulong word = pattern.x == ZEROS ? 0 : address;
  if (pattern.x == RANDOM) {
    word = (word + pattern.y) * 0x9e3779b97f4a7c15UL;
    word = (word ^ (word >> 29)) * 0x9e3779b97f4a7c15UL;
    word ^= word >> 32;
  }
  return word ^ pattern.z;
}

// `first` is the block's address among all blocks, in words. `wrong` has a counter for each block.
__kernel void sweep(volatile __global ulong* words, ulong first, ulong4 last, ulong4 next, uint descending,
                    __global uint* wrong, uint block) {
  const size_t items = get_global_size(0);
  uint errors = 0;
  for (size_t k = 0; k < WORDS_PER_ITEM; ++k) {
    const size_t step = k * items + get_global_id(0);
    const size_t i = descending ? WORDS_PER_ITEM * items - 1 - step : step;
    if (last.x != NOTHING && words[i] != word_of(last, first + i)) ++errors;
    if (next.x != NOTHING) words[i] = word_of(next, first + i);
  }
  if (errors > 0) atomic_add(&wrong[block], errors);
}
