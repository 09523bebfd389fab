#include "compiler/preprocess.hpp"

#include <clang/Basic/DiagnosticLex.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Lex/Preprocessor.h>
#include <clang/Lex/TokenConcatenation.h>
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "compiler/frontend.hpp"
#include "model/text.hpp"
#include "opencl/prelude.hpp"

namespace clsel::compiler {
namespace {

// Beyond so many empty lines, a marker is shorter.
constexpr unsigned most_skipped_lines = 8;

// Compilers keep quiet about these within macros, and cannot tell any more where those were.
constexpr std::array macro_warnings{
    "parentheses", "unused-value", "tautological-compare", "self-assign", "constant-logical-operand", "empty-body"};

// Writes tokens on the lines that they came from. Clang's own printer would leave macros in `#pragma unroll` as they
// are, and forget `#undef`.
class Printer : public clang::PreprocessorFrontendAction, public Log {
 public:
  Printer(const SourceUnit& unit, const std::vector<Macro>& macros) : unit_(unit), macros_(macros) {}

  Preprocessed result;

  void HandleDiagnostic(clang::DiagnosticsEngine::Level level, const clang::Diagnostic& diagnostic) override {
    if (diagnostic.getID() == clang::diag::warn_pp_undef_identifier)
      ask(diagnostic.getArgIdentifier(0)->getName().str(), true);
    if (diagnostic.getID() == clang::diag::pp_hash_warning) {
      llvm::SmallString<128> text;
      diagnostic.FormatDiagnostic(text);
      directive(diagnostic.getLocation(), fmt::format("#warning {}", text.c_str()));
    }
    Log::HandleDiagnostic(level, diagnostic);
  }

 private:
  using Token = clang::Token;
  using Location = clang::SourceLocation;

  struct Callbacks : clang::PPCallbacks {
    explicit Callbacks(Printer& owner) : printer(owner) {}

    void tested(const Token& name, const clang::MacroDefinition& macro) {
      if (!macro) printer.ask(name.getIdentifierInfo()->getName().str(), false);
    }
    void Defined(const Token& name, const clang::MacroDefinition& macro, clang::SourceRange) override {
      tested(name, macro);
    }
    void Ifdef(Location, const Token& name, const clang::MacroDefinition& macro) override { tested(name, macro); }
    void Ifndef(Location, const Token& name, const clang::MacroDefinition& macro) override { tested(name, macro); }
    using PPCallbacks::Elifdef;
    using PPCallbacks::Elifndef;
    void Elifdef(Location, const Token& name, const clang::MacroDefinition& macro) override { tested(name, macro); }
    void Elifndef(Location, const Token& name, const clang::MacroDefinition& macro) override { tested(name, macro); }
    void MacroUndefined(const Token& name, const clang::MacroDefinition&, const clang::MacroDirective*) override {
      printer.undefine(name);
    }
    void HasInclude(Location, llvm::StringRef, bool, OptionalFile, clang::SrcMgr::CharacteristicKind) override {
      printer.result.looks_for_files = true;
    }
    // The questions depend on that warning.
    void PragmaDiagnostic(Location location, llvm::StringRef, clang::diag::Severity severity,
                          llvm::StringRef name) override {
      printer.getCompilerInstance().getDiagnostics().setSeverity(clang::diag::warn_pp_undef_identifier,
                                                                 clang::diag::Severity::Warning, location);
      if (severity == clang::diag::Severity::Ignored)
        printer.directive(location, fmt::format("#pragma clang diagnostic ignored \"{}\"", name.str()));
    }
    void FileChanged(Location location, FileChangeReason reason, clang::SrcMgr::CharacteristicKind,
                     clang::FileID) override {
      const clang::SourceManager& sources = printer.getCompilerInstance().getSourceManager();
      const clang::FileID file = sources.getFileID(location);
      if (reason != EnterFile || file == sources.getMainFileID()) return;
      if (const auto entry = sources.getFileEntryRefForID(file)) printer.keep(*entry);
    }
    // A header with guards may be included again under another name.
    void FileSkipped(const clang::FileEntryRef& file, const Token&, clang::SrcMgr::CharacteristicKind) override {
      printer.keep(file);
    }

    Printer& printer;
  };

  struct Pragmas : clang::PragmaHandler {
    Pragmas(Printer& owner, std::string_view within) : printer(owner), space(within) {}

    void HandlePragma(clang::Preprocessor& preprocessor, clang::PragmaIntroducer start, Token& token) override {
      std::string text = fmt::format("#pragma {}", space);
      // An extension's name is a macro too.
      const bool expands = preprocessor.getSpelling(token) != "OPENCL";
      for (; !token.isOneOf(clang::tok::eod, clang::tok::eof);
           expands ? preprocessor.Lex(token) : preprocessor.LexUnexpandedToken(token))
        text += " " + preprocessor.getSpelling(token);
      printer.directive(start.Loc, text);
    }

    Printer& printer;
    std::string_view space;
  };

  void ExecuteAction() override {
    clang::Preprocessor& preprocessor = getCompilerInstance().getPreprocessor();
    std::string definitions;
    for (const Macro& macro : macros_) {
      if (macro.defined)
        definitions += fmt::format("#define {} {}\n", macro.name, macro.evaluated ? macro.value : macro.name);
    }
    preprocessor.setPredefines(definitions + BuildOptions(unit_.options).definitions);
    preprocessor.addPPCallbacks(std::make_unique<Callbacks>(*this));
    for (const char* space : {"", "clang", "GCC"}) preprocessor.AddPragmaHandler(space, new Pragmas(*this, space));
    const clang::TokenConcatenation concatenation(preprocessor);
    for (const char* warning : macro_warnings)
      result.unit.source += fmt::format("#pragma clang diagnostic ignored \"-W{}\"\n", warning);
    preprocessor.EnterMainSourceFile();
    std::array<Token, 3> tokens{};
    auto& [second_last, last, token] = tokens;
    for (preprocessor.Lex(token); token.isNot(clang::tok::eof); preprocessor.Lex(token)) {
      if (token.isAnnotation()) continue;
      move_to(token.getLocation());
      std::string& text = result.unit.source;
      if (text.back() != '\n' && (token.hasLeadingSpace() || concatenation.AvoidConcat(second_last, last, token)))
        text += ' ';
      const std::string spelling = preprocessor.getSpelling(token);
      text += spelling;
      result.tokens += spelling + ' ';
      if (token.is(clang::tok::identifier)) result.names.insert(spelling);
      second_last = std::exchange(last, token);
    }
    result.unit.source += '\n';
  }

  void move_to(Location location) {
    const clang::PresumedLoc place = getCompilerInstance().getSourceManager().getPresumedLoc(location);
    std::string& text = result.unit.source;
    if (place.getFilename() == file_ && place.getLine() >= line_ && place.getLine() <= line_ + most_skipped_lines) {
      text.append(place.getLine() - line_, '\n');
    } else {
      file_ = place.getFilename();
      const std::filesystem::path path = file_;
      text += "\n" + line_marker(place.getLine(), path.is_absolute() ? path.filename().string() : file_);
    }
    line_ = place.getLine();
  }

  void directive(Location location, const std::string& text) {
    move_to(location);
    result.unit.source += "\n" + text + "\n";
    file_.clear();
  }

  // The name may be one of the compiler's macros.
  void undefine(const Token& name) {
    const std::string text = name.getIdentifierInfo()->getName().str();
    if (undefined_.insert(text).second) directive(name.getLocation(), "#undef " + text);
  }

  void ask(const std::string& name, bool for_value) {
    const Macro question{name, for_value};
    const auto answers = [&](const Macro& macro) { return macro.answers(question); };
    if (!undefined_.contains(name) && std::ranges::none_of(macros_, answers)) result.questions.push_back(question);
  }

  void keep(clang::FileEntryRef file) {
    const std::string path = std::filesystem::path(file.getName().str()).lexically_normal();
    std::vector<SourceFile>& kept = result.unit.includes.files;
    if (std::ranges::count(kept, path, &SourceFile::path) +
            std::ranges::count(unit_.includes.files, path, &SourceFile::path) >
        0)
      return;
    clang::SourceManager& sources = getCompilerInstance().getSourceManager();
    if (const auto text = sources.getBufferDataOrNone(sources.translateFile(&file.getFileEntry())))
      kept.push_back({path, text->str()});
  }

  const SourceUnit& unit_;
  const std::vector<Macro>& macros_;
  std::set<std::string> undefined_;
  std::string file_;
  unsigned line_ = 0;
};

}  // namespace

Preprocessed preprocess(const SourceUnit& unit, const std::string& label, const std::vector<Macro>& macros) {
  SourceUnit labelled = unit;
  labelled.source.replace(0, unit.source.starts_with("\xEF\xBB\xBF") ? 3 : 0,
                          line_marker(1, label.empty() ? "source" : label));
  Printer printer(unit, macros);
  run_clang(labelled, {"-Wundef", "-W#warnings", "-Wsystem-headers"}, printer, printer);
  printer.result.unit.options = join(BuildOptions(unit.options).others, " ");
  printer.result.errors = trim(printer.errors);
  return std::move(printer.result);
}

}  // namespace clsel::compiler
