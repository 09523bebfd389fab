#pragma once

#include <optional>

#include "api/cluster.hpp"
#include "select/select.hpp"

namespace clsel {

/// The devices of a node or a cluster, and what is known of them.
struct Survey {
  std::vector<Device> devices;
  std::vector<Skipped> skipped;
  double probe_seconds = 0;
  std::string note;  ///< Why some devices have no times.
};

Survey survey_of(Inventory inventory);

/// Lists the devices of all ranks.
Survey discover(Cluster& cluster);

enum class Measuring {
  when_needed,  ///< Stored profiles stand, and devices that all have one name are not probed.
  unless_stored,
  always,
  everything,  ///< All that a report shows.
};

/// Probes the devices that may be selected, one at a time on each host, and measures the links to them.
void measure(Cluster& cluster, Survey& survey, const SelectionOptions& options, Measuring how);

/// The selected devices, best first, and what their user must know.
struct Choice {
  std::vector<Device> devices;
  std::vector<std::string> warnings;
};

/// Throws when no device is usable.
Choice choose(const Survey& survey, const SelectionOptions& options);

/// `given` unless it is empty, else the variable's value, else `otherwise`.
std::string setting(std::string_view given, const char* variable, std::string_view otherwise = {});

}  // namespace clsel
