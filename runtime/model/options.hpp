#pragma once

#include <string>

#include "model/error.hpp"
#include "model/launch.hpp"

namespace clsel {

enum class Scheduler { adaptive, greedy, even, learned };

/// When footprints that are not declared are inferred. One device alone gains only with large buffers.
enum class Inferring : std::uint8_t { when_useful, always, never };

/// How launches are held against their declarations and their buffers' sizes. `quick` takes next to no time.
enum class Checking : std::uint8_t { none, quick, full };

struct EngineOptions {
  Scheduler scheduler = Scheduler::adaptive;
  std::uint64_t chunks = 0;  ///< For each launch; 0 leaves it to the scheduler.
  bool trace = false;
  /// Below 1, a launch that may be split runs only this part of its layers, from the middle. For timing only.
  double sample = 1;
  bool learns = true;           ///< Whether the run's rates are worth storing.
  bool isolate = false;         ///< Each device has a process of its own.
  double patience_seconds = 8;  ///< The least silence that counts as a hang.
  double spot_share = 0;        ///< Of each device's chunks, the part that another device runs too.
  double tolerance = 0;         ///< For comparing those; 0 picks one by type.
  Inferring inferring = Inferring::when_useful;
  Checking checking = Checking::none;
  double launch_timeout_seconds = 0;  ///< A device that is at one chunk for longer has failed. 0 for no limit.
  bool keep_going = false;            ///< A failed task takes only its dependants with it, and not the whole run.
  /// Distributed buffers go to and from their checkpoints in pieces of this size, and a rank may hold two such pieces
  /// beyond its share.
  std::uint64_t piece_bytes = 16 << 20;
  std::string shared_folder;  ///< For those checkpoints. Without one, the ranks keep each other's.
  std::string workload;       ///< If not empty, the run's kernels are stored under this name, for selection.
};

inline void check(const EngineOptions& options) {
  if (!(options.patience_seconds >= 1 && options.patience_seconds <= 1e6))
    reject("the patience is 1 to 1,000,000 seconds, not {}", options.patience_seconds);
  if (!(options.spot_share >= 0 && options.spot_share <= 1))
    reject("the share of spot checks is 0 to 1, not {}", options.spot_share);
  if (!(options.launch_timeout_seconds >= 0))
    reject("the launch timeout is 0 seconds or more, not {}", options.launch_timeout_seconds);
  if (!(options.tolerance >= 0)) reject("the tolerance is 0 or more, not {}", options.tolerance);
}

}  // namespace clsel
