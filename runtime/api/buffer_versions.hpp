#pragma once

#include <optional>
#include <unordered_map>

#include "model/task.hpp"

namespace clsel {

/// Tells whether a buffer may have changed, so that what was inferred from its contents is worked out only once.
class BufferVersions {
 public:
  void note(const Task& task);
  void forget(BufferId buffer) { versions_.erase(buffer); }

  /// No two contents have the same, of whichever buffer.
  std::uint64_t current(BufferId buffer);
  /// The version, if looking at the contents is likely to pay: the program has written them and is asked for the first
  /// time, or they have not changed since the last call.
  std::optional<std::uint64_t> worth_a_look(BufferId buffer);

 private:
  struct Version {
    std::uint64_t number = 0;
    std::uint64_t asked = 0;
    bool by_launch = false;
  };

  std::unordered_map<BufferId, Version> versions_;
  std::uint64_t last_ = 0;
};

}  // namespace clsel
