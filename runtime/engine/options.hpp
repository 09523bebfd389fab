#pragma once

#include "schedule/policy.hpp"

namespace clsel {

struct EngineOptions {
  Scheduler scheduler = Scheduler::adaptive;
  std::uint64_t chunks = 0;  ///< For each launch; 0 leaves it to the scheduler.
  bool trace = false;
  /// Below 1, a launch that may be split runs only this part of its layers, from the middle. For timing only.
  double sample = 1;
  bool learns = true;  ///< Whether the run's rates are worth storing.
};

}  // namespace clsel
