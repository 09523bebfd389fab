#pragma once

#include <set>

#include "model/translation.hpp"

namespace clsel::compiler {

struct Preprocessed {
  /// The user's macros are expanded. The compiler's stay as names, unless their values were asked for.
  SourceUnit unit;
  std::string tokens;            ///< The same without pragmas, lines and spacing.
  std::set<std::string> names;   ///< All identifiers in it.
  std::vector<Macro> questions;  ///< What conditions needed beyond the given macros. They were taken as undefined.
  bool looks_for_files = false;  ///< With __has_include.
  std::string errors;
};

Preprocessed preprocess(const SourceUnit& unit, const std::string& label, const std::vector<Macro>& macros);

}  // namespace clsel::compiler
