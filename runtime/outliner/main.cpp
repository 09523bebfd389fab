// The process that outlines a program's kernels. Drivers bring their own LLVM, so this one stays out of their process.

#include <csignal>

#include "model/error.hpp"
#include "outliner/builtins.hpp"
#include "outliner/compile.hpp"
#include "outliner/expressions.hpp"
#include "transport/child.hpp"
#include "transport/process.hpp"

namespace clsel::outliner {
namespace {

constexpr unsigned global_space = 1;

// Lists the touches of one kernel.
class Outliner {
 public:
  Outliner(LLVMValueRef kernel, KernelOutline& outline)
      : outline_(outline), flow_(kernel), expressions_(kernel, flow_, outline) {}

  void run() {
    for (Block block : flow_.blocks()) {
      for (at_ = LLVMGetFirstInstruction(block); at_ != nullptr; at_ = LLVMGetNextInstruction(at_)) visit();
    }
    expressions_.finish_loops();
  }

 private:
  LLVMValueRef operand(unsigned position) const { return LLVMGetOperand(at_, position); }
  NodeId size_of(LLVMValueRef value) { return expressions_.constant(expressions_.size_of(LLVMTypeOf(value))); }

  // Nodes are made only for pointers into buffers.
  template <class Place>
  void touch(LLVMValueRef pointer, bool writes, Place&& skipped_and_size) {
    for (const std::uint32_t parameter : expressions_.buffers_of(pointer)) {
      const auto [skipped, size] = skipped_and_size();
      const NodeId offset = expressions_.make(Op::add, 64, expressions_.node_of(pointer), skipped);
      outline_.touches.push_back(
          {parameter, writes, offset, size, expressions_.path_to(LLVMGetInstructionParent(at_))});
    }
  }

  void touch_at(LLVMValueRef pointer, bool writes, NodeId size) {
    touch(pointer, writes, [&] { return std::pair(expressions_.constant(0), size); });
  }

  void touch_anywhere(LLVMValueRef pointer, bool writes) {
    touch(pointer, writes, [&] { return std::pair(expressions_.unknown(64), expressions_.constant(1)); });
  }

  void atomic(LLVMValueRef pointer) {
    for (const std::uint32_t parameter : expressions_.buffers_of(pointer)) outline_.atomic.push_back(parameter);
    touch_anywhere(pointer, true);
  }

  // vloadN(index, pointer) and vstoreN(data, index, pointer), with their forms for halves.
  void vector_access(std::string_view name) {
    const bool writes = name.starts_with("vstore");
    LLVMTypeRef type = LLVMTypeOf(writes ? operand(0) : at_);
    const bool is_vector = LLVMGetTypeKind(type) == LLVMVectorTypeKind;
    std::int64_t lanes = is_vector ? LLVMGetVectorSize(type) : 1;
    if (lanes == 3 && name.find("a_half") != std::string_view::npos) lanes = 4;
    const std::int64_t lane_bytes = name.find("_half") != std::string_view::npos
                                        ? 2
                                        : expressions_.size_of(is_vector ? LLVMGetElementType(type) : type);
    touch(operand(writes ? 2 : 1), writes, [&] {
      const NodeId size = expressions_.constant(lanes * lane_bytes);
      return std::pair(expressions_.make(Op::multiply, 64, expressions_.node_of(operand(writes ? 1 : 0)), size), size);
    });
  }

  void call() {
    const std::string_view name = callee_of(at_).name;
    if (name.find("image") != std::string_view::npos) reject("it uses images");
    if (name.starts_with("vload") || name.starts_with("vstore")) return vector_access(name);
    if (LLVMIsAMemIntrinsic(at_) != nullptr) {
      const NodeId size = expressions_.resized(expressions_.node_of(operand(2)), 64, false);
      touch_at(operand(0), true, size);
      if (LLVMIsAMemSetInst(at_) == nullptr) touch_at(operand(1), false, size);
      return;
    }
    for (unsigned i = 0; i < LLVMGetNumArgOperands(at_) && name != "prefetch"; ++i) {
      if (LLVMGetTypeKind(LLVMTypeOf(operand(i))) != LLVMPointerTypeKind) continue;
      name.starts_with("atom") ? atomic(operand(i))
                               : touch_anywhere(operand(i), !(name.starts_with("async_work_group") && i == 1));
    }
  }

  void visit() {
    switch (LLVMGetInstructionOpcode(at_)) {
      case LLVMLoad: return touch_at(operand(0), false, size_of(at_));
      case LLVMStore: return touch_at(operand(1), true, size_of(operand(0)));
      case LLVMAtomicRMW:
      case LLVMAtomicCmpXchg: return atomic(operand(0));
      case LLVMCall: return call();
      case LLVMPtrToInt:
        if (!expressions_.buffers_of(operand(0)).empty()) reject("it turns an address into an integer");
        return;
      default: return;
    }
  }

  KernelOutline& outline_;
  Flow flow_;
  Expressions expressions_;
  LLVMValueRef at_ = nullptr;
};

ProgramOutline outline_program(const KernelSource& source) {
  LLVMModuleRef module = compile(source);
  for (LLVMValueRef global = LLVMGetFirstGlobal(module); global != nullptr; global = LLVMGetNextGlobal(global)) {
    if (LLVMGetPointerAddressSpace(LLVMTypeOf(global)) == global_space && LLVMIsGlobalConstant(global) == 0)
      reject("it has the global variable {}", name_of(global));
  }
  ProgramOutline program;
  for (LLVMValueRef function = LLVMGetFirstFunction(module); function != nullptr;
       function = LLVMGetNextFunction(function)) {
    if (LLVMGetFunctionCallConv(function) != LLVMSPIRKERNELCallConv || LLVMIsDeclaration(function) != 0) continue;
    KernelOutline& outline = program.kernels.emplace_back(KernelOutline{std::string(name_of(function))});
    try {
      Outliner(function, outline).run();
    } catch (const Error& error) {
      outline = {outline.name, error.what()};
    }
  }
  return program;
}

Message answer(const Message& request) {
  try {
    return outline_program(std::get<KernelSource>(request));
  } catch (const Error& error) {
    return ProgramOutline{error.what(), {}, error.fault() != Fault::bad_input};
  }
}

}  // namespace
}  // namespace clsel::outliner

int main() {
  try {
    clsel::become_child();
    // The program may ignore its children's ends, which is inherited.
    std::signal(SIGCHLD, SIG_DFL);
    clsel::answer_parent(clsel::outliner::answer);
  } catch (const std::exception&) {
    return 1;
  }
}
