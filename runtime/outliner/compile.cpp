#include "outliner/compile.hpp"

#include <llvm-c/BitReader.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "model/error.hpp"
#include "model/text.hpp"
#include "opencl/source.hpp"

namespace clsel::outliner {
namespace {

// Nothing that rewrites arithmetic, since a guard must stay recognisable as one.
constexpr const char* passes =
    "always-inline,function(sroa,early-cse,instsimplify,simplifycfg,sroa,instsimplify,loop-simplify)";

// Only options that can change the meaning of the source go to Clang.
std::vector<std::string> clang_arguments(const std::string& options) {
  if (options.find_first_of("\"'\\") != std::string::npos) reject("drivers differ on quotes in build options");
  std::vector<std::string> words = split(
      "clang-16 -target spir64 -x cl -cl-std=CL1.2 -O1 -Xclang -disable-llvm-passes -Xclang -disable-lifetime-markers "
      "-w "
      "-fno-color-diagnostics -c -emit-llvm -o - -",
      ' ');
  std::istringstream given(options);
  for (std::string word, operand; given >> word;) {
    if ((word == "-D" || word == "-U" || word == "-I") && given >> operand) word += operand;
    const bool names = word.size() > 2 && (word.starts_with("-D") || word.starts_with("-U") || word.starts_with("-I"));
    if (names || word.starts_with("-cl-std=") || word == "-cl-fast-relaxed-math" ||
        word == "-cl-single-precision-constant")
      words.push_back(word);
  }
  return words;
}

std::string path_of(int file) { return fmt::format("/proc/self/fd/{}", file); }

std::string contents(int file) {
  std::ifstream stream(path_of(file), std::ios::binary);
  return {std::istreambuf_iterator<char>(stream), {}};
}

LLVMModuleRef compile_unit(const SourceUnit& unit) {
  if (const auto name = device_macro_in(unit)) reject("its source depends on {}, which differs between devices", *name);
  std::vector<std::string> words = clang_arguments(unit.options);
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  std::array<int, 3> streams{};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (std::size_t i = 0; i < streams.size(); ++i) {
    streams[i] = memfd_create("clang", MFD_CLOEXEC);
    posix_spawn_file_actions_adddup2(&actions, streams[i], static_cast<int>(i));
  }
  std::ofstream(path_of(streams[0]), std::ios::binary) << unit.source;
  pid_t clang = 0;
  const bool started = posix_spawnp(&clang, arguments[0], &actions, nullptr, arguments.data(), environ) == 0 ||
                       posix_spawn(&clang, CLSEL_CLANG, &actions, nullptr, arguments.data(), environ) == 0;
  posix_spawn_file_actions_destroy(&actions);
  if (!started) fail(Fault::failed, "clang-16 is not installed");
  if (int status = 0; waitpid(clang, &status, 0) != clang || status != 0) {
    const std::string log = contents(streams[2]);
    const std::size_t error = log.find("error: ");
    if (error == std::string::npos) fail(Fault::failed, "clang-16 has failed");
    reject("Clang cannot read its source: {}", log.substr(error + 7, log.find('\n', error) - error - 7));
  }
  const std::string bitcode = contents(streams[1]);
  LLVMModuleRef module = nullptr;
  if (LLVMParseBitcode2(LLVMCreateMemoryBufferWithMemoryRangeCopy(bitcode.data(), bitcode.size(), "unit"), &module) !=
      0)
    fail(Fault::failed, "the output of clang-16 cannot be read");
  return module;
}

unsigned attribute(std::string_view name) { return LLVMGetEnumAttributeKindForName(name.data(), name.size()); }

}  // namespace

LLVMModuleRef compile(const KernelSource& program) {
  LLVMModuleRef module = nullptr;
  for (const SourceUnit& unit : units_of(program)) {
    LLVMModuleRef next = compile_unit(unit);
    if (module != nullptr && LLVMLinkModules2(module, next) != 0) reject("its parts cannot be linked");
    if (module == nullptr) module = next;
  }
  for (LLVMValueRef function = LLVMGetFirstFunction(module); function != nullptr;
       function = LLVMGetNextFunction(function)) {
    if (LLVMIsDeclaration(function) != 0) continue;
    for (const char* name : {"noinline", "optnone"})
      LLVMRemoveEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex, attribute(name));
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(LLVMGetGlobalContext(), attribute("alwaysinline"), 0));
  }
  if (LLVMRunPasses(module, passes, nullptr, LLVMCreatePassBuilderOptions()) != nullptr)
    fail(Fault::failed, "LLVM's passes have failed");
  return module;
}

}  // namespace clsel::outliner
