#pragma once

#include <unordered_map>
#include <unordered_set>

#include "check/trial.hpp"
#include "model/options.hpp"
#include "model/summary.hpp"

namespace clsel {

class Session;

/// By CLSEL_CHECK.
Checking checking_from_environment();

/// Holds a session's launches against their declarations and their buffers' sizes, and remembers which have passed.
/// Launches must have their local sizes, and no inferred footprints yet.
class Checker {
 public:
  Checker(Session& session, Checking checking) : session_(session), checking_(checking) {}

  /// Whether nothing more need be done for a launch. This calls nothing of the session.
  bool waives(const Launch& launch, bool runs);
  /// Throws what is wrong. If the launch `runs` next, a full check may wait for the session and run kernels in it.
  void check(const Launch& launch, const KernelOutline& outline, bool runs);
  void forget(KernelId kernel) { kernels_.erase(kernel); }
  const CheckSummary& summary() const { return summary_; }

 private:
  struct Verdict {
    std::string obstacle;  // Why something could not be tested.
    bool tried = false;
  };
  struct Kernel {
    std::string name;
    std::vector<std::uint32_t> steering;  // The scalars on which addresses depend.
    std::vector<std::uint32_t> tables;    // The buffers on which they do.
    std::unordered_map<std::uint64_t, Verdict> passed;
    std::unordered_set<std::uint64_t> declarations_seen;
    std::int64_t credit_steps = 0;
  };

  Kernel& find(const Launch& launch, const KernelOutline& outline);
  void count(const Kernel& kernel, const Verdict& verdict);
  void check_fully(Kernel& kernel, const Launch& launch, const KernelOutline& outline);
  Verdict examine(Kernel& kernel, const Launch& launch, const KernelOutline& outline, std::uint64_t key_with_tables);
  Verdict try_out(const Launch& launch, const KernelOutline& outline, const checks::Positions& doubtful);
  void refuse_if_wrong(const checks::Inspection& found, const Launch& launch, const KernelOutline& outline,
                       const analysis::Tables& tables);
  [[noreturn]] void refuse(const checks::Mistake& mistake, const Launch& launch, const KernelOutline& outline,
                           const std::function<bool(const Launch&)>& is_right);

  Session& session_;
  Checking checking_;
  std::unordered_map<KernelId, Kernel> kernels_;
  CheckSummary summary_;
  double start_ = 0;
  double spent_seconds_ = 0;
};

}  // namespace clsel
