#pragma once

#include <llvm-c/Core.h>

#include <string_view>

namespace clsel::outliner {

/// The function that a call instruction calls.
struct Callee {
  std::string_view name;   ///< Without mangling, as in "vload4" or "llvm.memcpy.p0.p1.i64".
  bool is_signed = false;  ///< Of its first parameter, like the next.
  bool is_integer = false;
};

/// Rejects calls to anything but OpenCL's built-in functions and LLVM's intrinsics.
Callee callee_of(LLVMValueRef call);

std::string_view name_of(LLVMValueRef value);

}  // namespace clsel::outliner
