#pragma once

#include "command/job.hpp"

namespace clsel::command {

/// A line for each inferred footprint of the job's prepared launches.
std::vector<std::string> describe_inferences(const Job& job);

}  // namespace clsel::command
