#pragma once

#include "executor/bound_run.hpp"
#include "executor/device_buffers.hpp"

namespace clsel {

/// Lets CLBlast compile, and refuses the product as bad input unless a small one comes out right.
KernelSignature build_gemm(const KernelSource& source, const cl::Context& context, const cl::Queue& queue);

void enqueue_gemm_chunk(const BoundRun& run, const Views& views, const cl::Queue& queue);

}  // namespace clsel
