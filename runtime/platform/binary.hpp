#pragma once

#include <CL/cl.h>

#include <optional>

#include "model/kernel.hpp"

namespace clsel::icd {

/// A program as its binary holds it. Members may differ from run to run, so that is source, with copies of its headers.
struct Code {
  cl_program_binary_type type = CL_PROGRAM_BINARY_TYPE_NONE;
  std::vector<SourceUnit> units;
  bool linked = false;  ///< If not, there is one unit.
  std::string link_options;

  /// For the session, without a kernel's name.
  KernelSource source() const;
};

/// The line "clsel program 1", then texts, each after a line with its length: the type, "linked" or "whole", the link
/// options, and each unit's options and source. A program with headers has format 2, in which each unit goes on with
/// the two folders of its includes, the path and text of each file, and an empty text.
std::string to_binary(const Code& code);
std::optional<Code> from_binary(std::string_view binary);

}  // namespace clsel::icd
