#pragma once

#include "compiler/functions.hpp"

namespace clsel::compiler {

struct Rewritten {
  std::vector<KernelTraits> kernels;
  std::vector<std::string> units;  ///< As KernelSource::rewritten describes them. None if some unit is not editable.
};

/// For the units of one program. Lines keep their numbers, and no added name occurs in any text. With a `task_kernel`,
/// only that kernel changes, since a task is not tied to a place in the grid.
Rewritten rewrite(const std::vector<SourceUnit>& units, const std::vector<UnitSyntax>& syntax,
                  const std::string& task_kernel);

}  // namespace clsel::compiler
