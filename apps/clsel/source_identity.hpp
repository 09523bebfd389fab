#pragma once

#include "model/kernel.hpp"

namespace clsel::command {

/// The texts by which format 1 of checkpoints knows a kernel: its name and options, then the lines of its source and
/// of all headers that it names, under any condition. This must never change, and no compiler gets it.
std::vector<std::string> source_identity(const KernelSource& kernel);

}  // namespace clsel::command
