#pragma once

#include <cstdio>
#include <istream>

#include "md/atoms.hpp"

namespace md {

/// The last frame of an XYZ file. Only extended XYZ can give velocities. `name` is for messages.
Atoms read_xyz(std::istream& text, const std::string& name);

/// Extended XYZ, with the velocities and every digit.
void write_xyz(std::FILE* file, const Atoms& atoms);

}  // namespace md
