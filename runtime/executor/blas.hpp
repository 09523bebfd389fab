#pragma once

#include "executor/bound_run.hpp"
#include "executor/device_buffers.hpp"
#include "opencl/clblast.hpp"

namespace clsel {

/// Does the launches of model/blas.hpp on one device.
class BlasRunner {
 public:
  BlasRunner(const cl::Context& context, const DeviceFacts& facts)
      : context_(context), tunings_(facts.tunings), has_fp64_(facts.fp64) {}

  /// Lets CLBlast compile, and refuses the routine as bad input unless a small case comes out right.
  KernelSignature build(const KernelSource& source, const cl::Queue& queue);
  /// Returns the event of the last kernel, if there is one to be had.
  cl::Event enqueue(const BoundRun& run, const Views& views, const cl::Queue& queue) const;

 private:
  const cl::Context& context_;
  GemmTunings tunings_;
  bool has_fp64_;
  std::map<ElementType, Clblast> libraries_;
};

}  // namespace clsel
