#pragma once

// Asking a device's compiler for its macros. The answers are the names of the kernels that it builds, so nothing runs.

#include "model/translation.hpp"

namespace clsel {

std::string macro_probe(const std::vector<Macro>& questions);
std::vector<Macro> read_macro_probe(std::vector<Macro> questions, const std::vector<std::string>& kernel_names);

/// Directives that stop a build whose compiler would answer otherwise.
std::string macro_checks(const std::vector<Macro>& macros);

}  // namespace clsel
