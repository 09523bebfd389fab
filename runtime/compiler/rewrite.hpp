#pragma once

#include "compiler/functions.hpp"

namespace clsel::compiler {

struct Rewritten {
  std::vector<KernelTraits> kernels;
  std::vector<std::string> units;  ///< As KernelSource::rewritten describes them. None if some unit is not editable.
};

/// A start for names that occurs in none of the texts.
std::string unused_prefix(const std::vector<SourceUnit>& units);

/// For the units of one program. Lines keep their numbers, and no added name occurs in any text. With a `task_kernel`,
/// only that kernel changes, since a task is not tied to a place in the grid.
Rewritten rewrite(const std::vector<SourceUnit>& units, const std::vector<UnitSyntax>& syntax,
                  const std::string& task_kernel);

}  // namespace clsel::compiler
