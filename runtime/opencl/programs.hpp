#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "model/kernel.hpp"
#include "model/launch.hpp"
#include "opencl/cl.hpp"
#include "opencl/seat.hpp"

namespace clsel {

/// Builds each text once for as long as some kernel uses it. Thread-safe.
class ProgramCache {
 public:
  explicit ProgramCache(const cl::Context& context) : context_(context), seat_(context.device()) {}
  std::shared_ptr<_cl_program> get(const KernelSource& source);
  const cl::Context& context() const { return context_; }

 private:
  const cl::Context& context_;
  Seat seat_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<_cl_program>> programs_;
};

/// One build of a user's kernel.
struct KernelCode {
  const cl::Context* context = nullptr;
  std::shared_ptr<_cl_program> program;
  cl::Owned<cl_kernel> kernel;
  bool rewritten = false;
  std::vector<Parameter> parameters;                      ///< The user's.
  std::map<std::string, cl::Owned<cl_sampler>> samplers;  ///< By the bytes of their modes.
  std::vector<cl_ulong> added_values;                     ///< What the added numbers were last set to.
};

/// A user's kernel on one device. Chunks use the rewritten text, or where that does not build, a prelude for each size.
class DeviceKernel {
 public:
  DeviceKernel(ProgramCache& programs, KernelSource source);

  const KernelSource& source() const { return source_; }
  KernelSignature signature() const;
  KernelCode& first_build() { return first_; }
  /// Null if there is none.
  KernelCode* rewritten();
  /// Valid until the next call.
  KernelCode& with_prelude(const NdRange& range);

 private:
  KernelCode build(bool rewritten, const NdRange* range = nullptr);
  std::optional<KernelCode> try_rewritten();
  std::vector<Parameter> parameters_of(const KernelCode& code) const;

  ProgramCache& programs_;
  KernelSource source_;
  KernelCode first_;
  std::optional<KernelCode> rewritten_;
  std::list<std::pair<std::string, KernelCode>> by_prelude_;  // The latest used first.
};

}  // namespace clsel
