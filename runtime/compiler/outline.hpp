#pragma once

#include "model/kernel.hpp"
#include "model/outline.hpp"

namespace clsel::compiler {

/// Of a preprocessed program.
ProgramOutline outline_program(const KernelSource& source);

}  // namespace clsel::compiler
