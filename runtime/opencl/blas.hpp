#pragma once

#include "opencl/cl.hpp"

namespace clsel {

/// C = alpha * A * B + beta * C for dense row-major matrices: A is m by k, B is k by n.
struct GemmCall {
  bool fp64 = false;
  std::size_t m = 0;
  std::size_t n = 0;
  std::size_t k = 0;
  std::size_t a_offset = 0;  ///< In elements, like `c_offset`.
  std::size_t c_offset = 0;
  double alpha = 1;
  double beta = 0;
  cl_mem a = nullptr;
  cl_mem b = nullptr;
  cl_mem c = nullptr;
};

/// Enqueues the product through CLBlast, which is loaded on first use. Throws when it is missing or refuses.
void enqueue_gemm(const cl::Queue& queue, const GemmCall& call);

}  // namespace clsel
