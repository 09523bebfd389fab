#pragma once

#include "schedule/uniform.hpp"

namespace clsel {

// Jin's formulas for what `simulate_uniform` finds by simulation. They need a transfer time above 0.

/// The nodes that a greedy head starts when there are enough. Exact when next_seconds <= first_seconds.
std::uint64_t closed_form_greedy_nodes(const UniformCosts& costs);

/// The makespan on at most `nodes` nodes.
double closed_form_seconds(const UniformCosts& costs, std::uint64_t nodes);

/// Whether `closed_form_seconds` equals the simulation. Elsewhere it can be off by more than half.
bool closed_form_is_exact(const UniformCosts& costs, std::uint64_t nodes);

}  // namespace clsel
