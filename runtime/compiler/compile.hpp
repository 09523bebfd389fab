#pragma once

#include <llvm-c/Core.h>

#include "model/kernel.hpp"

namespace clsel::compiler {

/// A preprocessed program as spir64 IR in SSA form, with all functions inlined and with source lines. Rejects a source
/// that Clang cannot read. The module lasts as long as the process.
LLVMModuleRef compile(const KernelSource& program);

}  // namespace clsel::compiler
