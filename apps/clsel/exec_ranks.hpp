#pragma once

#include "api/split_settings.hpp"
#include "command/commands.hpp"

namespace clsel::command {

/// Rank 0 of `clsel exec --split` under mpirun. It runs the program as a child, so that it can let the other ranks go
/// if the program never asks for a device. Returns the program's exit code.
int lead_ranks(Arguments program, SplitSettings settings, const std::string& icd);

/// As execvp takes them.
std::vector<char*> words_of(Arguments& program);
/// Waits for the child, and gives its end as a shell would.
int exit_code_of(pid_t child);

}  // namespace clsel::command
