#pragma once

// Ways to give each candidate a home: a run of layers that it works on before any other.

#include <span>

#include "schedule/policy.hpp"

namespace clsel {

/// Prepares the work for a scheduler. `even` and `learned` fix the whole launch beforehand. `greedy` gets homes if
/// there is `data_to_keep` on the devices.
void partition_for(Scheduler scheduler, bool data_to_keep, Work& work);

/// Homes that follow each other in the order of `slots`, and end at the given parts of the launch.
void partition_by_ends(std::span<const std::size_t> slots, std::span<const double> ends, Work& work);

/// Puts `edge_layers` at both ends of each home last, so that their halos travel while the middle runs. That is done
/// only where the middle takes long enough to be worth two more chunks.
void defer_edges(std::uint64_t edge_layers, Work& work);

}  // namespace clsel
