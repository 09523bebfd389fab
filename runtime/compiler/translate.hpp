#pragma once

#include "model/translation.hpp"

namespace clsel::compiler {

/// Preprocesses, parses and rewrites a program, as far as that works.
Translation translate(const Translate& request);

}  // namespace clsel::compiler
