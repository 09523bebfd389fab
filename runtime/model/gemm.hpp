#pragma once

#include "model/kernel.hpp"
#include "model/launch.hpp"

namespace clsel {

/// C = alpha A B + beta C for dense row-major matrices, where A is m by k. To the engine it is a launch like any
/// other, whose split dimension runs down the rows of A and C.
struct Gemm {
  ElementType type = ElementType::float32;
  std::uint64_t m = 0;
  std::uint64_t n = 0;
  std::uint64_t k = 0;
  double alpha = 1;
  double beta = 0;
  BufferRef a;
  BufferRef b;
  BufferRef c;
};

constexpr std::size_t gemm_argument_count = 5;

/// Rates are learned for each source, so the source tells products of very different depth apart.
KernelSource gemm_source(const Gemm& gemm);

/// Rejects sizes that contradict the buffers. The launch has no kernel yet.
Launch gemm_launch(const Gemm& gemm);
Gemm gemm_of(const Launch& launch);

}  // namespace clsel
