#pragma once

// From a survey to the devices that will work.

#include "api/survey.hpp"

namespace clsel {

/// The selected devices, best first, and what their user must know.
struct Choice {
  std::vector<Device> devices;
  std::vector<std::string> warnings;
};

/// Throws when no device is usable.
Choice choose(const Survey& survey, const SelectionOptions& options);

/// The name under which the kernels of a program are remembered. A first argument that is a file, as a script is,
/// belongs to the program.
std::string workload_name(std::span<const std::string> command);
std::string own_workload_name();

/// Sets the `workload_time` of the devices on which most of that work has been timed.
void add_stored_rates(Survey& survey, const std::string& workload);

/// Whether a card has been found busy.
bool any_unavailable(const Survey& survey);

/// Whether a card that is not among these could work in the place of one.
bool has_spare_card(const Survey& survey, const SelectionOptions& options, std::span<const Device> chosen);

/// Gives a profile with a failure for each card that gives no context.
using OpenCards = std::function<std::vector<Profile>(const std::vector<const DeviceFacts*>&)>;

/// Opening a card takes tenths of a second.
enum class Opening { with_a_spare, always };

/// Chooses up to `count` devices. The chosen cards are opened once, and those that are not available are passed over.
Choice choose_available(Survey& survey, const SelectionOptions& options, std::size_t count, const OpenCards& open,
                        Opening opening = Opening::with_a_spare);
Choice choose_available(Cluster& cluster, Survey& survey, const SelectionOptions& options, std::size_t count = SIZE_MAX,
                        Opening opening = Opening::with_a_spare);

/// All of the above for a workload that is about to run. Devices of one model need no selection, so it is the work that
/// has failed if the self-test leaves none of them.
Choice choose_for(const std::string& workload, Cluster& cluster, Survey& survey, const SelectionOptions& options);

}  // namespace clsel
