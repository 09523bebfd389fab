#pragma once

#include "model/device.hpp"

namespace clsel {

/// Asks for a health check or a scrub of one device.
struct Examine {
  DeviceFacts device;
  bool scrub = false;
  std::uint64_t pattern = 0;      ///< What a scrub leaves in each word.
  std::uint64_t limit_bytes = 0;  ///< 0 for the default.
  double seconds = 0;             ///< After which no further pass over the memory starts.
  double baseline_seconds = 0;    ///< T when the device was well; 0 for unknown.
  CLSEL_FIELDS(device, scrub, pattern, limit_bytes, seconds, baseline_seconds)
};

/// A device is slow when its T is more than this many times its baseline.
constexpr double slow_ratio = 1.5;

struct MemoryTest {
  std::string name;
  std::uint64_t errors = 0;  ///< Wrong 64-bit words, over all passes.
  bool complete = false;
  CLSEL_FIELDS(name, errors, complete)
};

struct Findings {
  std::uint64_t bytes_free = 0;  ///< 0 where the driver does not tell.
  std::uint64_t bytes_covered = 0;
  std::vector<MemoryTest> tests;
  double t_kernel = 0;      ///< 0 if it was not measured.
  std::string failure;      ///< Why the device is unhealthy.
  std::string unavailable;  ///< Why it could not be examined, through no fault of its own.
  std::vector<std::string> notes;
  CLSEL_FIELDS(bytes_free, bytes_covered, tests, t_kernel, failure, unavailable, notes)
};

}  // namespace clsel
