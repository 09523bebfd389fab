#pragma once

#include <cstdio>
#include <map>

#include "engine/chores.hpp"
#include "worker/host_memory.hpp"

namespace clsel {

/// Does the engine's chores. Saved bytes stay in memory while they are few, and else go to a temporary file.
class HeadChores {
 public:
  explicit HeadChores(HostMemory memory) : memory_(std::move(memory)) {}
  HeadChores(const HeadChores&) = delete;
  HeadChores& operator=(const HeadChores&) = delete;
  ~HeadChores();

  /// A save that fails is no error until it is needed: then the Restore throws.
  void carry_out(const Chore& chore);
  /// Time in saving and restoring.
  double seconds() const { return seconds_; }

 private:
  struct Saved {
    std::vector<std::byte> bytes;
    std::uint64_t file_offset = 0;
    bool in_file = false;
    std::string error;
  };

  void save(const Save& chore);
  void restore(const Save& chore);
  void discard(SaveId id);
  std::span<std::byte> bytes_of(const Extent& extent) { return memory_.spans({extent}).front(); }

  HostMemory memory_;
  std::map<SaveId, Saved> saves_;
  std::vector<std::byte> spare_;
  std::uint64_t bytes_in_memory_ = 0;
  int file_ = -1;
  std::uint64_t file_end_ = 0;
  std::size_t saves_in_file_ = 0;
  double seconds_ = 0;
};

}  // namespace clsel
