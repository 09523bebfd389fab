#pragma once

// `clsel probe --compare`.

#include "command/report.hpp"

namespace clsel::command {

struct Change {
  DeviceFacts device;
  /// "appeared", "vanished", "failed", "quarantined", "limited", "recovered", "unmeasured", "slowed" or "driver".
  std::string_view kind;
  std::string text;
  bool worse = false;
  std::string_view figure;  ///< The rest is for "slowed".
  double before = 0;
  double after = 0;
};

/// The worse ones first. Devices are matched by their ids.
std::vector<Change> changes_between(const Report& before, const Report& after);

std::string changes_text(const std::vector<Change>& changes, const Report& before, const Report& after);
Json changes_json(const std::vector<Change>& changes);

}  // namespace clsel::command
