#pragma once

#include "command/job.hpp"

namespace clsel::command {

/// Looks for an argument whose declaration the kernel breaks, by running parts of the first rounds' launches alone
/// on one device, with the bytes that they should not need changed. `start` has the job's buffers as they were
/// loaded. Returns a sentence that names the argument, or nothing if all hold.
std::optional<std::string> find_wrong_declaration(const Job& job, const Workload& start, Cluster& cluster,
                                                  const Device& device, const EngineOptions& options);

}  // namespace clsel::command
