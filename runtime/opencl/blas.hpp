#pragma once

#include "opencl/cl.hpp"

namespace clsel {

/// C = alpha * A * B + beta * C for dense row-major matrices: A is m by k, B is k by n.
struct GemmCall {
  bool fp64 = false;
  std::size_t m = 0;
  std::size_t n = 0;
  std::size_t k = 0;
  std::size_t first_row = 0;  ///< Of A and C within their buffers.
  double alpha = 1;
  double beta = 0;
  cl_mem a = nullptr;
  cl_mem b = nullptr;
  cl_mem c = nullptr;
};

/// Enqueues the product through CLBlast, which is loaded on first use. Throws when it is missing or refuses.
void enqueue_gemm(const cl::Queue& queue, const GemmCall& call);

}  // namespace clsel
