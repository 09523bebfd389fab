#pragma once

#include <map>
#include <optional>

#include "protocol/messages.hpp"

namespace clsel {

/// One chunk that runs privately on its owner and on the devices that check it. Slots are those of the launch.
struct SpotCheck {
  std::uint64_t id = 0;
  std::size_t owner = 0;
  Chunk chunk;
  std::map<std::size_t, std::optional<Finished>> votes;  ///< Of all that were asked.

  bool complete() const;

  struct Verdict {
    bool decided = false;
    std::optional<std::size_t> outvoted;
    std::string difference;  ///< Empty if all agree.
  };
  Verdict judge(const Launch& launch, double tolerance) const;
};

}  // namespace clsel
