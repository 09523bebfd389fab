#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "analysis/infer.hpp"
#include "model/kernel.hpp"

namespace clsel {

/// Infers the footprints of a session's launches. Each program is outlined once, in a child process, and that is
/// stored.
class Inferences {
 public:
  /// The launch must have its local size.
  void complete(Launch& launch, const KernelSource& source);
  void forget(KernelId kernel) { kernels_.erase(kernel); }

 private:
  struct Kernel {
    std::shared_ptr<const ProgramOutline> program;
    KernelOutline outline;
    std::unordered_map<std::string, Inferred> launches;
  };

  Kernel outline(const KernelSource& source);

  std::map<std::string, std::weak_ptr<const ProgramOutline>> programs_;
  std::map<KernelId, Kernel> kernels_;
};

}  // namespace clsel
