#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "model/device.hpp"
#include "model/reason.hpp"
#include "model/translation.hpp"
#include "store/store.hpp"

namespace clsel {

/// The program that reads kernel text.
constexpr const char* compiler_helper = "clsel-compiler";
constexpr double compiler_patience_seconds = 120;
/// Differs between its builds, whose stored results must not be mixed. Throws if it is missing.
std::string compiler_stamp();

/// Turns a user's source into what each device of a session builds. Clang does that in a child process, with the
/// macros of the device's own compiler. Results that no file on disk has a part in are stored. Thread-safe.
class Translator {
 public:
  /// Builds a program on all devices, and returns the names of its kernels on each. There are none where that failed.
  using Probe = std::function<std::vector<std::vector<std::string>>(KernelSource)>;

  struct Kernel {
    /// For each device. Empty if the source could not be preprocessed.
    std::vector<std::shared_ptr<const KernelSource>> sources;
    std::size_t lead = 0;            ///< One of them that has no `#error`.
    std::string error;               ///< Clang's.
    std::optional<Reason> obstacle;  ///< Why no footprint can be inferred.
  };

  Translator(const std::vector<Device>& devices, Probe probe);

  /// A task function becomes the kernel around it.
  Kernel translate(const KernelSource& source);
  /// The same source with copies of the files that it includes, so that later changes to them do not matter.
  KernelSource with_included_files(KernelSource source);
  /// For what is stored about the source's program on these compilers. Throws if clsel lacks Clang.
  store::Key program_key(const KernelSource& source) const;

 private:
  using Program = std::vector<std::shared_ptr<const Translation>>;  // For each kind of compiler.

  Program translate_program(const KernelSource& source);
  Translation translate_for(std::size_t compiler, const KernelSource& source);
  void ask(const std::vector<Macro>& questions, const std::string& options);
  std::vector<Macro>& macros_of(std::size_t compiler, const std::string& options);
  void remember(const KernelSource& source, const Program& program);

  Probe probe_;
  std::mutex mutex_;
  std::vector<std::string> compilers_;    // What tells them apart.
  std::vector<std::size_t> compiler_of_;  // For each device.
  std::map<std::pair<std::size_t, std::string>, std::vector<Macro>> macros_;
  std::map<std::string, Program> programs_;
};

/// The source as the drivers get it when Clang has no part.
KernelSource untouched(KernelSource source);

}  // namespace clsel
