#pragma once

#include <variant>

#include "model/launch.hpp"

namespace clsel {

/// Add an accepted attempt's private copy to the head's buffer.
struct Combine {
  BufferArgument argument;
  std::string partial;
};

/// What the engine wants done to the head's memory. Chores are done in order, and before the commands that come
/// with them are sent.
using Chore = std::variant<Combine>;

}  // namespace clsel
