#pragma once

#include <llvm-c/Core.h>

#include <string_view>

namespace clsel::compiler {

/// SPIR's address spaces.
constexpr unsigned private_space = 0;
constexpr unsigned global_space = 1;
constexpr unsigned local_space = 3;

/// The function that a call instruction calls.
struct Callee {
  std::string_view name;   ///< Without mangling, as in "vload4" or "llvm.memcpy.p0.p1.i64".
  bool is_signed = false;  ///< Of its first parameter, like the next.
  bool is_integer = false;
};

/// Rejects calls to anything but OpenCL's built-in functions and LLVM's intrinsics.
Callee callee_of(LLVMValueRef call);

/// What the first parameter of a built-in function points to.
struct Pointee {
  std::uint32_t scalar_bytes = 0;  ///< 0 for an unknown type.
  std::uint32_t lanes = 1;         ///< As many as it takes up, so 4 for 3.
  bool is_signed = false;
};

Pointee pointee_of(LLVMValueRef call);

std::string_view name_of(LLVMValueRef value);

}  // namespace clsel::compiler
