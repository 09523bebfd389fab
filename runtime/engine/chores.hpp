#pragma once

#include <span>
#include <variant>

#include "model/launch.hpp"

namespace clsel {

enum class SaveId : std::uint64_t {};

/// Put an accepted attempt's private copy into the head's buffer: by the argument's reduction, or else in place of
/// what is there.
struct Deposit {
  BufferArgument argument;
  std::uint64_t begin = 0;
  std::string bytes;
};

/// Keep a copy of some of the head's bytes.
struct Save {
  SaveId id{};
  Extent extent;
};

struct Restore {
  Save saved;
};

struct Discard {
  SaveId id{};
};

/// A driver that hangs may yet write where the buffer lies, so the head works on a copy from now on.
struct Relocate {
  BufferRef buffer;
};

/// Between a relocated buffer and the program's memory.
struct Mirror {
  Extent extent;
  bool to_program = false;
};

/// What the engine wants done to the head's memory. Chores are done in order, and before the commands that come
/// with them are sent.
using Chore = std::variant<Deposit, Save, Restore, Discard, Relocate, Mirror>;

/// Does a Deposit to the whole of its buffer.
void deposit(const Deposit& chore, std::span<std::byte> buffer);

}  // namespace clsel
