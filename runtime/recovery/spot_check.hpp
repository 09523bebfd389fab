#pragma once

#include <map>
#include <optional>

#include "protocol/messages.hpp"

namespace clsel {

/// What a Run with private places has written, as one string for each written argument.
std::vector<std::string> written_bytes(const Launch& launch, Chunk chunk, const std::vector<Place>& places,
                                       const std::vector<std::string>& partials);

/// One chunk that runs privately on its owner and on witnesses. Slots are those of the launch.
struct SpotCheck {
  std::uint64_t id = 0;
  std::size_t owner = 0;
  Chunk chunk;
  std::map<std::size_t, std::optional<std::vector<std::string>>> votes;  ///< Of all that were asked.
  ChunkTiming timing;                                                    ///< The owner's.

  bool complete() const;

  struct Verdict {
    bool decided = false;
    std::optional<std::size_t> outvoted;
    std::string difference;  ///< Empty if all agree.
  };
  Verdict judge(const Launch& launch, double tolerance) const;
};

}  // namespace clsel
