#pragma once

#include <string>

namespace clsel {

/// The path of clsel's child program or plug-in, found relative to the program or library that holds this code.
std::string helper_path(const std::string& name);
/// The same, but empty if it is missing.
std::string find_helper(const std::string& name);

}  // namespace clsel
