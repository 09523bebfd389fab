#pragma once

#include <optional>
#include <span>
#include <string>

#include "model/buffer.hpp"

namespace clsel {

/// How two results differ, or nothing if they agree. Integers must be equal. Floating-point numbers may differ by
/// `tolerance` times the larger of the expected value and the buffer's typical one; 0 picks a tolerance by type.
std::optional<std::string> difference(ElementType type, std::span<const std::byte> actual,
                                      std::span<const std::byte> expected, double tolerance);

}  // namespace clsel
