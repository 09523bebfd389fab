#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "model/fields.hpp"

namespace clsel {

/// Work-items done, and the time that they took.
struct Effort {
  double work = 0;
  double seconds = 0;
  CLSEL_FIELDS(work, seconds)

  double rate() const { return work / seconds; }
};

/// What the rounds so far have shown of one kernel on one device.
struct RateHistory {
  Effort earlier;
  Effort last;
  Effort outlier;  ///< Held back until the next round shows whether it was a spike or a change.
  std::uint64_t rounds = 0;
  CLSEL_FIELDS(earlier, last, outlier, rounds)
};

/// One kernel's histories, by the devices' state keys.
using KernelHistory = std::map<std::string, RateHistory>;

}  // namespace clsel
