#pragma once

#include "check/inspection.hpp"

namespace clsel::checks {

/// Where a trial runs. Buffers go by the positions of their first arguments.
struct Testbed {
  std::map<std::size_t, std::span<const std::byte>> contents;  ///< Before the launch, of those that have a copy.
  std::map<std::size_t, std::span<std::byte>> copies;          ///< Of all that are doubtful or may be written.
  Positions written;
  bool has_atomics = false;  ///< So its results may vary without any race.
  /// Runs one chunk on the copies as they are, and waits for it.
  std::function<void(Chunk)> run;
};

struct TrialResult {
  std::optional<Mistake> mistake;
  bool repeatable = true;  ///< Else two equal runs have differed, and only the writes could be tested.
};

/// Runs the launch in three chunks, each from its own memory. Each runs again with all poisoned that the declarations
/// of the `doubtful` buffers would not bring it. A mistake names its element only if it is to be `explained`.
TrialResult run_trial(const Launch& launch, const Positions& doubtful, const Testbed& testbed, bool explained);

}  // namespace clsel::checks
