#pragma once

#include <string>
#include <string_view>

#include "model/launch.hpp"

namespace clsel {

/// For programs that could not be rewritten. Before such a text, it makes the work-item functions of any chunk return
/// what they would in the whole launch. Units that are linked together need different numbers.
std::string prelude(const NdRange& range, std::size_t unit = 0);

/// A `#line` directive, after which the compiler's messages name `label`.
std::string line_marker(std::size_t line, std::string_view label);

}  // namespace clsel
