#include "compiler/frontend.hpp"

#include <clang/Frontend/CompilerInstance.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/StringSaver.h>
#include <llvm/Support/VirtualFileSystem.h>

#include <filesystem>

#include "embedded/opencl_c_base_h.hpp"
#include "model/error.hpp"
#include "model/text.hpp"

namespace clsel::compiler {
namespace {

constexpr unsigned most_logged_errors = 5;
constexpr const char* base_header = "/clsel/opencl-c-base.h";

std::string absolute(const std::string& folder) { return std::filesystem::absolute(folder.empty() ? "." : folder); }

}  // namespace

BuildOptions::BuildOptions(const std::string& text) {
  llvm::BumpPtrAllocator memory;
  llvm::StringSaver saver(memory);
  llvm::SmallVector<const char*> words;
  // Drivers group only by double quotes, so a character such as '\n' stays as it is.
  std::string escaped;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\'' || (text[i] == '\\' && text[i + 1] != '"' && text[i + 1] != ' ')) escaped += '\\';
    escaped += text[i];
  }
  llvm::cl::TokenizeGNUCommandLine(escaped, saver, words);
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string word = words[i];
    const std::string flag = word.substr(0, 2);
    if ((flag != "-D" && flag != "-U" && flag != "-I") || (word == flag && i + 1 == words.size())) {
      others.push_back(word);
      continue;
    }
    const std::string operand = word == flag ? words[++i] : word.substr(2);
    const std::size_t equals = operand.find('=');
    if (flag == "-I") folders.push_back(operand);
    if (flag == "-U") definitions += fmt::format("#undef {}\n", operand);
    if (flag == "-D") {
      definitions += fmt::format("#define {} {}\n", operand.substr(0, equals),
                                 equals == std::string::npos ? "1" : operand.substr(equals + 1));
    }
  }
}

void Log::HandleDiagnostic(clang::DiagnosticsEngine::Level level, const clang::Diagnostic& diagnostic) {
  DiagnosticConsumer::HandleDiagnostic(level, diagnostic);
  if (level < clang::DiagnosticsEngine::Error || getNumErrors() > most_logged_errors) return;
  llvm::SmallString<128> text;
  diagnostic.FormatDiagnostic(text);
  if (diagnostic.hasSourceManager()) {
    if (const clang::PresumedLoc place = diagnostic.getSourceManager().getPresumedLoc(diagnostic.getLocation());
        place.isValid())
      errors += fmt::format("{}:{}: ", place.getFilename(), place.getLine());
  }
  errors += fmt::format("error: {}\n", text.c_str());
}

void run_clang(const SourceUnit& unit, const std::vector<std::string>& more, clang::FrontendAction& action, Log& log) {
  const std::string folder = absolute(unit.includes.source_folder);
  const std::string source_path = folder + "/.clsel-source.cl";
  const auto given = llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
  const auto add = [&](const std::string& path, llvm::StringRef text) {
    given->addFile(path, 0, llvm::MemoryBuffer::getMemBufferCopy(text, path));
  };
  add(source_path, unit.source);
  add(base_header, embedded::opencl_c_base_h);
  for (const SourceFile& file : unit.includes.files) add(file.path, file.text);
  const auto files = llvm::makeIntrusiveRefCnt<llvm::vfs::OverlayFileSystem>(llvm::vfs::getRealFileSystem());
  files->pushOverlay(given);

  const BuildOptions options(unit.options);
  std::vector<std::string> words = split(
      "-triple spir64 -x cl -cl-std=CL1.2 -nostdsysteminc -nobuiltininc -Wno-everything -fno-caret-diagnostics", ' ');
  for (const std::string& word : options.others) {
    if (word.starts_with("-cl-std=") || word == "-cl-single-precision-constant") words.push_back(word);
  }
  for (const std::string& other : options.folders)
    words.push_back("-I" + (std::filesystem::path(absolute(unit.includes.base_folder)) / other).string());
  words.insert(words.end(), more.begin(), more.end());
  words.insert(words.end(), {"-idirafter", folder, source_path});
  std::vector<const char*> arguments;
  arguments.reserve(words.size());
  for (const std::string& word : words) arguments.push_back(word.c_str());

  clang::CompilerInstance compiler;
#if LLVM_VERSION_MAJOR >= 22
  compiler.setVirtualFileSystem(files);
#endif
  const auto start_log = [&] {
#if LLVM_VERSION_MAJOR == 20 || LLVM_VERSION_MAJOR == 21
    compiler.createDiagnostics(*files, &log, false);
#else
    compiler.createDiagnostics(&log, false);
#endif
  };
  start_log();
  if (!clang::CompilerInvocation::CreateFromArgs(compiler.getInvocation(), arguments, compiler.getDiagnostics()))
    return;
  // Only now are the options for warnings known.
  start_log();
#if LLVM_VERSION_MAJOR >= 22
  compiler.createFileManager();
#else
  compiler.createFileManager(files);
#endif
  compiler.ExecuteAction(action);
}

void parse(const SourceUnit& unit, std::vector<std::string> more, clang::FrontendAction& action) {
  more.insert(more.end(), {"-fdeclare-opencl-builtins", "-fgnuc-version=4.2.1", "-include", base_header});
  Log log;
  run_clang({unit.source, unit.options}, more, action, log);
  if (!log.errors.empty()) reject("{}", trim(log.errors));
}

}  // namespace clsel::compiler
