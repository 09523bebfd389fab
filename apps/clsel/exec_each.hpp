#pragma once

// `clsel exec --each`: one copy of a program for each selected device.

#include "command/commands.hpp"
#include "node/acquire.hpp"
#include "select/select.hpp"

namespace clsel::command {

/// Call it on every rank. On the head it returns the first exit code that is not 0, in the order of the copies.
int run_on_each(const Arguments& program, SelectionOptions options, const node::LeaseRequest& request);

}  // namespace clsel::command
