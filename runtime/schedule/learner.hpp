#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/history.hpp"

namespace clsel {

/// Work a second: 0.4 of the earlier rounds' rate and 0.6 of the last one's. 0 without a round.
double learned_rate(const RateHistory& history);

/// Adds a round. Once there is a history, a lone spike is ignored, and two in a row in one direction replace it.
void record(RateHistory& history, Effort effort);

/// Cuts `total` in proportion to `rates`; a rate of 0 is unknown and counts as the mean of the others. A device
/// whose share rounds to nothing still gets one in round 0 and every eighth, so that its rate can recover.
std::vector<std::uint64_t> shares(std::span<const double> rates, std::uint64_t total, std::uint64_t round);

}  // namespace clsel
