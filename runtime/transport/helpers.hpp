#pragma once

#include <string>

namespace clsel {

/// The path of clsel's child program or plug-in, found relative to the program or library that holds this code.
std::string helper_path(const std::string& name);

}  // namespace clsel
