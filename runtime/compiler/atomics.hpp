#pragma once

// What a kernel does with the results of its atomics and loads.

#include <llvm-c/Core.h>

#include <memory>

#include "model/outline.hpp"

namespace clsel::compiler {

class Atomics {
 public:
  explicit Atomics(LLVMValueRef kernel);
  ~Atomics();

  /// Of a call of an atomic function, or of a load, which may be a part of a loop that adds floats.
  Effect effect_of(LLVMValueRef instruction) const;
  /// Whether the result of such an instruction decides if it runs again. A plain load must keep its address for that.
  bool polls(LLVMValueRef instruction) const;

 private:
  struct Analyses;
  std::unique_ptr<Analyses> analyses_;
};

}  // namespace clsel::compiler
