#pragma once

#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "analysis/infer.hpp"
#include "model/kernel.hpp"

namespace clsel {

/// Infers the footprints of a session's launches. Each program is outlined once, in a child process, and that is
/// stored. Calls for different kernels may come at once.
class Inferences {
 public:
  /// How to look at read-only tables.
  struct TableSource {
    /// Nothing if the buffer is not worth a look.
    std::function<std::optional<std::uint64_t>(BufferId)> version;
    /// Waits for its contents. Null if they are lost.
    std::function<const std::byte*(BufferRef)> contents;
  };

  explicit Inferences(TableSource tables = {}) : tables_(std::move(tables)) {}

  /// The source must be preprocessed, and the launch have its local size. It is cut to suit so many `parts`. Where it
  /// is worth no more than `worth_seconds` of analysis, and that would take longer, its footprints are coarse.
  /// Returns the seconds of the analysis, which are 0 if an earlier one serves.
  double complete(Launch& launch, const KernelSource& source, std::uint64_t parts, double worth_seconds = HUGE_VAL);
  /// Nothing is inferred for the kernel.
  void refuse(KernelId kernel, const KernelSource& source, Reason reason);
  /// Does now what the kernel's first launch would wait for.
  void prepare(KernelId kernel, const KernelSource& source) { find(kernel, source); }
  /// It lasts until the kernel is forgotten.
  const KernelOutline& outline_of(KernelId kernel, const KernelSource& source) { return find(kernel, source).outline; }
  void forget(KernelId kernel);

 private:
  struct Kernel {
    std::shared_ptr<const ProgramOutline> program;
    KernelOutline outline;
    std::unordered_map<std::string, Inferred> launches;
    double seconds = 0;  // What the last analysis took.
  };

  Kernel& find(KernelId id, const KernelSource& source);
  Kernel outline(const KernelSource& source);
  const Inferred& with_tables(Kernel& kernel, const Launch& launch, std::uint64_t parts, std::string key);

  TableSource tables_;
  std::mutex mutex_;  // For the two maps, but not for their values.
  std::map<std::string, std::weak_ptr<const ProgramOutline>> programs_;
  std::map<KernelId, Kernel> kernels_;
};

}  // namespace clsel
