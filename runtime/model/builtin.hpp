#pragma once

#include <cstdint>

namespace clsel {

/// Work that passes for a kernel, but has no OpenCL C. See model/blas.hpp and model/words.hpp.
enum class Builtin : std::uint8_t { none, gemm, trsm, words };

}  // namespace clsel
