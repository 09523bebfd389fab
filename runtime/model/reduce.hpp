#pragma once

// The arithmetic of reductions, on elements as they lie in memory.

#include <cstddef>
#include <span>

#include "model/launch.hpp"

namespace clsel {

/// One element that changes nothing when it is combined with another.
std::string identity(ElementType type, Access access);
/// So many bytes of such elements.
std::string identities(const BufferArgument& argument, std::uint64_t bytes);

/// Element by element. Integer sums wrap, and a NaN loses against a number in `min` and `max`, as in OpenCL C.
void combine(std::span<std::byte> into, std::span<const std::byte> from, ElementType type, Access access);

double from_half(std::uint16_t bits);
/// Rounds to nearest even.
std::uint16_t to_half(double value);

}  // namespace clsel
