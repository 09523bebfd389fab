#include "compiler/functions.hpp"

#include <clang/AST/ASTConsumer.h>
#include <clang/AST/ASTContext.h>
#include <clang/AST/Attr.h>
#include <clang/AST/Expr.h>
#include <clang/AST/TypeLoc.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Lex/Preprocessor.h>

#include "compiler/frontend.hpp"

namespace clsel::compiler {
namespace {

using clang::LangAS;

std::optional<LangAS> space_of(clang::QualType pointer) {
  return pointer->isPointerType() ? std::optional(pointer->getPointeeType().getAddressSpace()) : std::nullopt;
}

class FunctionReader : public clang::ASTFrontendAction {
 public:
  UnitSyntax syntax;

 private:
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance&, llvm::StringRef) override {
    return std::make_unique<clang::ASTConsumer>();
  }

  void EndSourceFileAction() override {
    if (getCompilerInstance().getDiagnostics().hasErrorOccurred()) return;
    for (const clang::Decl* declaration : context().getTranslationUnitDecl()->decls()) read(declaration);
    const clang::Preprocessor& preprocessor = getCompilerInstance().getPreprocessor();
    for (const auto& entry : preprocessor.macros()) {
      const clang::MacroInfo* macro = preprocessor.getMacroInfo(entry.first);
      if (macro == nullptr || macro->getNumTokens() != 1 ||
          !sources().isWrittenInBuiltinFile(macro->getDefinitionLoc()))
        continue;
      if (std::int64_t value = 0;
          !llvm::StringRef(preprocessor.getSpelling(macro->tokens()[0])).getAsInteger(10, value))
        syntax.predefined.insert(entry.first->getName().str());
    }
  }

  clang::ASTContext& context() { return getCompilerInstance().getASTContext(); }
  const clang::SourceManager& sources() { return getCompilerInstance().getSourceManager(); }

  bool in_text(const clang::Decl* declaration) {
    return !declaration->isImplicit() &&
           sources().isWrittenInMainFile(sources().getFileLoc(declaration->getLocation()));
  }

  // The text may still pass things to OpenCL's own macros, such as as_int.
  std::size_t offset_of(clang::SourceLocation location) {
    const clang::SourceLocation written = sources().getSpellingLoc(location);
    syntax.editable = syntax.editable && sources().isWrittenInMainFile(written);
    return sources().getFileOffset(written);
  }

  std::optional<TaskFunction> as_task(const clang::FunctionDecl& function) {
    if (function.getNumParams() < 2 || space_of(function.getParamDecl(0)->getType()) ||
        space_of(function.getParamDecl(1)->getType()))
      return std::nullopt;
    const auto declare = [&](const clang::ParmVarDecl* parameter, llvm::StringRef name) {
      std::string text;
      llvm::raw_string_ostream stream(text);
      parameter->getType().getUnqualifiedType().print(stream, context().getPrintingPolicy(), name);
      return text;
    };
    TaskFunction task{function.getNameAsString(), declare(function.getParamDecl(1), "")};
    for (const clang::ParmVarDecl* parameter : function.parameters().drop_front(2)) {
      task.declarations.push_back(declare(parameter, parameter->getName()));
      task.names.push_back(parameter->getNameAsString());
    }
    return task;
  }

  void read(const clang::Decl* declaration) {
    if (const auto* variable = llvm::dyn_cast<clang::VarDecl>(declaration);
        variable != nullptr && variable->getType().getAddressSpace() == LangAS::opencl_global &&
        !variable->getType().isConstant(context()) && !variable->getType()->isSamplerT())
      syntax.variable = variable->getNameAsString();
    const auto* declared = llvm::dyn_cast<clang::FunctionDecl>(declaration);
    if (declared == nullptr || !in_text(declared)) return;
    Function function{declared->getNameAsString(), declared->hasAttr<KernelAttribute>()};
    if (const clang::FunctionTypeLoc type = declared->getFunctionTypeLoc()) {
      function.parameters = {offset_of(type.getLParenLoc()), offset_of(type.getRParenLoc()), declared->param_empty()};
    } else {
      syntax.editable = false;
    }
    for (const clang::ParmVarDecl* parameter : declared->parameters()) {
      note_type(parameter->getType(), function);
      const auto space = space_of(parameter->getType());
      if (function.is_kernel && (space == LangAS::opencl_global || space == LangAS::opencl_constant)) {
        function.buffers.push_back(
            {parameter->getNameAsString(), space == LangAS::opencl_constant, !parameter->getType().isConstQualified()});
      }
    }
    if (declared->doesThisDeclarationHaveABody()) {
      function.body = offset_of(declared->getBody()->getBeginLoc());
      function.task = as_task(*declared);
      // A long sum is a deep tree.
      for (std::vector<const clang::Stmt*> open{declared->getBody()}; !open.empty();) {
        const clang::Stmt* next = open.back();
        open.pop_back();
        if (next == nullptr) continue;
        read(*next, function);
        open.insert(open.end(), next->child_begin(), next->child_end());
      }
    }
    syntax.functions.push_back(std::move(function));
  }

  void note_type(clang::QualType type, Function& function) {
    const auto space = space_of(type);
    if (space == LangAS::opencl_local || type.getAddressSpace() == LangAS::opencl_local) function.sees_groups = true;
    if (!space || space == LangAS::opencl_local || space == LangAS::opencl_private ||
        type->getPointeeType()->isIncompleteType() || type->isFunctionPointerType())
      return;
    const auto bytes = static_cast<std::uint64_t>(context().getTypeAlignInChars(type->getPointeeType()).getQuantity());
    function.alignment = std::max(function.alignment, bytes);
  }

  void read(const clang::Stmt& statement, Function& function) {
    if (const auto* expression = llvm::dyn_cast<clang::Expr>(&statement)) note_type(expression->getType(), function);
    if (llvm::isa<clang::AsmStmt>(statement)) function.sees_groups = true;
    if (llvm::isa<clang::BlockExpr>(statement)) function.sees_groups = !(syntax.editable = false);
    if (const auto* declarations = llvm::dyn_cast<clang::DeclStmt>(&statement)) {
      for (const clang::Decl* declaration : declarations->decls()) read(declaration);
    }
    if (const auto* use = llvm::dyn_cast<clang::DeclRefExpr>(&statement);
        use != nullptr && llvm::isa<clang::ParmVarDecl>(use->getDecl())) {
      for (BufferParameter& buffer : function.buffers) {
        if (buffer.name == use->getDecl()->getName()) buffer.uses.push_back(offset_of(use->getLocation()));
      }
    }
    const auto* call = llvm::dyn_cast<clang::CallExpr>(&statement);
    const clang::FunctionDecl* callee = call != nullptr ? call->getDirectCallee() : nullptr;
    if (callee == nullptr || std::string_view(callee->getName()).starts_with("__builtin_")) return;
    const auto space = call->getNumArgs() > 0 ? space_of(call->getArg(0)->getType()) : std::nullopt;
    const std::size_t begin = offset_of(call->getBeginLoc());
    function.calls.push_back({callee->getNameAsString(),
                              in_text(callee),
                              space == LangAS::opencl_global || space == LangAS::opencl_generic,
                              begin,
                              {offset_of(call->getCallee()->IgnoreParenImpCasts()->getBeginLoc()),
                               offset_of(call->getRParenLoc()), call->getNumArgs() == 0},
                              sources().getPresumedLineNumber(call->getExprLoc())});
  }
};

}  // namespace

UnitSyntax read_functions(const SourceUnit& preprocessed) {
  FunctionReader reader;
  parse(preprocessed, {}, reader);
  return std::move(reader.syntax);
}

}  // namespace clsel::compiler
