#pragma once

#include <cstdio>
#include <istream>

#include "md/atoms.hpp"

namespace md {

struct Frame {
  Atoms atoms;
  std::string remark;  ///< What the user should know of how the columns were taken. May be empty.
};

/// The last frame of an XYZ file. `name` is for messages.
Frame read_xyz(std::istream& text, const std::string& name);

/// Extended XYZ, with the velocities and every digit.
void write_xyz(std::FILE* file, const Atoms& atoms);

}  // namespace md
