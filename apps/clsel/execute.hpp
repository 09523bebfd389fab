#pragma once

#include "command/checkpoint.hpp"

namespace clsel::command {

struct Execution {
  bool all_buffers = false;  ///< Bring back all, and not only those that are saved.
  bool takes_snapshots = false;
  std::uint64_t first_launch = 0;
  const CheckpointFile* checkpoint = nullptr;
  double checkpoint_seconds = 0;  ///< Between two; 0 keeps their cost below a share of the run.
};

/// Runs a job's launches on `workload`, which is its own or a copy, and shows the progress on a terminal.
/// Returns its buffers, of which those that are not distributed have been brought back.
std::vector<BufferRef> execute(Session& session, const Job& job, const Workload& workload, const Execution& how);

/// Prints what a session has to say, in place of the progress line.
void warn(const std::string& text);

}  // namespace clsel::command
