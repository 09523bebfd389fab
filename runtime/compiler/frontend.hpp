#pragma once

// Running Clang on one unit.

#include <clang/AST/Attr.h>
#include <clang/Frontend/FrontendAction.h>
#include <llvm/Config/llvm-config.h>

#include "model/kernel.hpp"

namespace clsel::compiler {

// What Clang has renamed since version 14.
#if LLVM_VERSION_MAJOR >= 21
using KernelAttribute = clang::DeviceKernelAttr;
#else
using KernelAttribute = clang::OpenCLKernelAttr;
#endif
#if LLVM_VERSION_MAJOR >= 16
using OptionalFile = clang::OptionalFileEntryRef;
#else
using OptionalFile = llvm::Optional<clang::FileEntryRef>;
#endif

/// A unit's build options, sorted by who needs them.
struct BuildOptions {
  explicit BuildOptions(const std::string& text);

  std::string definitions;  ///< -D and -U, as directives.
  std::vector<std::string> folders;
  std::vector<std::string> others;
};

/// Collects errors, the first few of them as text.
class Log : public clang::DiagnosticConsumer {
 public:
  void HandleDiagnostic(clang::DiagnosticsEngine::Level level, const clang::Diagnostic& diagnostic) override;

  std::string errors;
};

/// `more` are further arguments of Clang's front end.
void run_clang(const SourceUnit& unit, const std::vector<std::string>& more, clang::FrontendAction& action, Log& log);

/// The same for a preprocessed unit, with OpenCL's types and functions declared. Rejects one that has errors.
void parse(const SourceUnit& unit, std::vector<std::string> more, clang::FrontendAction& action);

}  // namespace clsel::compiler
