#pragma once

#include <llvm-c/Core.h>

#include "model/kernel.hpp"

namespace clsel::outliner {

/// The program as spir64 IR in SSA form, with all functions inlined. Rejects a source that Clang cannot read, or that
/// may mean something else on a real device. The module lasts as long as the process.
LLVMModuleRef compile(const KernelSource& program);

}  // namespace clsel::outliner
