#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "model/kernel.hpp"
#include "opencl/cl.hpp"
#include "opencl/seat.hpp"
#include "opencl/source.hpp"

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

/// A user's kernel on one device: the untouched program for whole launches, and variants with a prelude for chunks.
class DeviceKernel {
 public:
  DeviceKernel(ProgramCache& programs, KernelSource source);

  const KernelSource& source() const { return source_; }
  KernelSignature signature() const;
  bool shiftable() const { return shifted_source_.has_value(); }
  cl_kernel untouched() const { return untouched_.kernel.get(); }
  /// Valid until the next call. If `shifted`, it has the further parameters of `with_shifts`.
  cl_kernel for_chunks_of(const NdRange& range, bool shifted);

 private:
  struct Variant {
    std::pair<std::string, bool> key;  // Its prelude, and whether it is shifted.
    std::shared_ptr<_cl_program> program;
    cl::Owned<cl_kernel> kernel;
  };
  Variant make_variant(const NdRange* range, bool shifted);
  std::vector<Parameter> parameters() const;

  ProgramCache& programs_;
  KernelSource source_;
  SourceTraits traits_;
  std::optional<std::string> shifted_source_;
  Variant untouched_;
  std::list<Variant> variants_;  // The latest used first.
};

}  // namespace clsel
