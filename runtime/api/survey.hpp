#pragma once

#include <functional>
#include <optional>

#include "api/cluster.hpp"
#include "select/select.hpp"

namespace clsel {

/// What timing the devices may take of --expected-runtime.
constexpr double probing_share = 0.01;

/// The devices of a node or a cluster, and what is known of them.
struct Survey {
  std::vector<Device> devices;
  std::vector<Skipped> skipped;
  double probe_seconds = 0;
  std::string note;          ///< Why some devices have no times.
  bool only_tested = false;  ///< The devices are of one model, so there was nothing to select by.
};

Survey survey_of(Inventory inventory);

/// Lists the devices of all ranks.
Survey discover(Cluster& cluster);

enum class Measuring {
  when_needed,  ///< Stored profiles stand, and devices that are all of one model are only tested.
  unless_stored,
  always,
};

/// Hears of each device, by its position, as probing it starts and ends. Calls take turns.
struct ProbeListener {
  std::function<void(std::size_t device, ProbeDepth depth)> started;
  std::function<void(std::size_t device, ProbeDepth depth)> ended;
};

/// Probes these devices all at once, and gives their profiles in order.
std::vector<Profile> probe_together(Cluster& cluster, const std::vector<const DeviceFacts*>& devices, ProbeDepth depth,
                                    double budget_seconds = 0);

/// Only tests the devices that may be selected. Times that the survey has stand.
void test_contenders(Cluster& cluster, Survey& survey, const SelectionOptions& options);

/// Tests the devices that may be selected, times them one at a time on each host, and measures the links to them.
void measure(Cluster& cluster, Survey& survey, const SelectionOptions& options, Measuring how,
             const ProbeListener& listener = {});

/// Adds the rest of what a report shows to the devices that have been timed.
void measure_figures(Cluster& cluster, Survey& survey, const SelectionOptions& options, const ProbeListener& listener);

/// `given` unless it is empty, else the variable's value, else `otherwise`.
std::string setting(std::string_view given, const char* variable, std::string_view otherwise = {});

}  // namespace clsel
