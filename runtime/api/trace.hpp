#pragma once

#include <span>
#include <string>

#include "model/summary.hpp"

namespace clsel {

/// The Chrome trace format: a process for each device, with a lane for its kernels and one for each direction of its
/// copies and of its link.
std::string trace_json(std::span<const TraceEntry> entries, std::span<const Device> devices);

}  // namespace clsel
