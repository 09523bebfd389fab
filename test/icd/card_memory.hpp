#pragma once

#include <CL/cl.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <list>
#include <mutex>
#include <span>
#include <string>

/// A card's large buffers as one run of addresses, in the order of their allocation. Kernels run on PoCL, so a fault
/// is applied to what each has left behind.
class CardMemory {
 public:
  void* allocate(std::size_t bytes, const std::string& dump) {
    const std::lock_guard lock(mutex);
    auto* words = static_cast<std::uint64_t*>(std::aligned_alloc(4096, (bytes + 4095) / 4096 * 4096));
    std::fill_n(words, bytes / 8, 0x1234);
    return blocks.emplace_back(Block{this, {words, bytes / 8}, dump}).words.data();
  }

  static void CL_CALLBACK release(cl_mem, void* words) {
    const std::lock_guard lock(mutex);
    const auto block = std::ranges::find_if(blocks, [&](const Block& known) { return known.words.data() == words; });
    std::ofstream(block->dump, std::ios::app).write(static_cast<char*>(words), 8 * std::ssize(block->words));
    blocks.erase(block);
    std::free(words);
  }

  std::uint64_t bytes() const {
    const std::lock_guard lock(mutex);
    std::uint64_t sum = 0;
    for (const Block& block : blocks) sum += block.owner == this ? block.words.size_bytes() : 0;
    return sum;
  }

  void stick(std::uint64_t bit, bool level) const {
    const std::uint64_t mask = std::uint64_t{1} << bit % 64;
    if (std::uint64_t* word = at(bit / 64)) *word = level ? *word | mask : *word & ~mask;
  }

  /// The one that has changed wins.
  void alias(std::uint64_t address, std::uint64_t other) {
    std::uint64_t* a = at(address);
    std::uint64_t* b = at(other);
    if (a != nullptr && b != nullptr) aliased_ = *a = *b = *a != aliased_ ? *a : *b;
  }

  void ground(std::uint64_t line) const {
    const std::uint64_t mask = std::uint64_t{1} << line;
    for (std::uint64_t address = mask; std::uint64_t* word = at(address); address = (address + 1) | mask)
      *at(address & ~mask) = *word;
  }

 private:
  struct Block {
    const CardMemory* owner;
    std::span<std::uint64_t> words;
    std::string dump;
  };

  std::uint64_t* at(std::uint64_t address) const {
    const std::lock_guard lock(mutex);
    for (const Block& block : blocks) {
      if (block.owner != this) continue;
      if (address < block.words.size()) return &block.words[address];
      address -= block.words.size();
    }
    return nullptr;
  }

  static inline std::mutex mutex;
  static inline std::list<Block> blocks;
  std::uint64_t aliased_ = 0;
};
