#pragma once

#include "engine/chores.hpp"
#include "protocol/messages.hpp"

namespace clsel {

/// The head's program is about to use some bytes itself.
struct HostAccess {
  Extent extent;
  bool reads = false;
  bool writes = false;
};

/// A Restore stands for a write of the program's in a replay.
using Operation = std::variant<Launch, HostAccess, Forget, Restore>;

}  // namespace clsel
