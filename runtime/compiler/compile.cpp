#include "compiler/compile.hpp"

#include <clang/CodeGen/CodeGenAction.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/IR/Module.h>

#include "compiler/frontend.hpp"
#include "model/error.hpp"
#include "model/text.hpp"

namespace clsel::compiler {
namespace {

// Nothing that rewrites arithmetic, since a guard must stay recognisable as one.
constexpr const char* passes =
    "globaldce,always-inline,function(sroa,early-cse,instsimplify,simplifycfg,sroa,instsimplify,dce,loop-simplify)";

LLVMModuleRef compile_unit(const SourceUnit& unit, LLVMContextRef context) {
  clang::EmitLLVMOnlyAction action(llvm::unwrap(context));
  parse(unit, split("-O1 -disable-llvm-passes -disable-lifetime-markers -debug-info-kind=line-tables-only", ' '),
        action);
  return llvm::wrap(action.takeModule().release());
}

unsigned attribute(std::string_view name) { return LLVMGetEnumAttributeKindForName(name.data(), name.size()); }

}  // namespace

LLVMModuleRef compile(const KernelSource& program) {
  static LLVMContextRef context = LLVMContextCreate();
  LLVMModuleRef module = nullptr;
  for (const SourceUnit& unit : units_of(program)) {
    LLVMModuleRef next = compile_unit(unit, context);
    if (module != nullptr && LLVMLinkModules2(module, next) != 0) reject("its parts cannot be linked");
    if (module == nullptr) module = next;
  }
  for (LLVMValueRef function = LLVMGetFirstFunction(module); function != nullptr;
       function = LLVMGetNextFunction(function)) {
    if (LLVMIsDeclaration(function) != 0) continue;
    // Large programs have far more functions than their kernels use.
    if (LLVMGetFunctionCallConv(function) != LLVMSPIRKERNELCallConv) LLVMSetLinkage(function, LLVMInternalLinkage);
    for (const char* name : {"noinline", "optnone"})
      LLVMRemoveEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex, attribute(name));
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(context, attribute("alwaysinline"), 0));
  }
  if (LLVMRunPasses(module, passes, nullptr, LLVMCreatePassBuilderOptions()) != nullptr)
    fail(Fault::failed, "LLVM's passes have failed");
  return module;
}

}  // namespace clsel::compiler
