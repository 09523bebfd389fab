#pragma once

#include <filesystem>

#include "model/kernel.hpp"

namespace clsel {

/// Puts included files in place, so that the source builds on hosts that do not have them. It looks beside the
/// including file, which for the source itself means `source_folder`, and then in the folders of the -I options,
/// which are relative to `base_folder`. What it does not find is left to the compiler.
KernelSource with_includes(KernelSource kernel, const std::filesystem::path& source_folder,
                           const std::filesystem::path& base_folder);

}  // namespace clsel
