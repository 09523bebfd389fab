#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lu {

/// What clsel-hpl takes from an HPL.dat.
struct HplInput {
  std::string output_file;
  std::int64_t output_device = 6;  ///< 6 is standard output, 7 standard error, and any other the file.
  std::vector<std::uint64_t> orders;
  std::vector<std::uint64_t> blocks;
  double threshold = 16;  ///< Of the scaled residual. A negative one leaves the check out.
};

/// A refusal names the line.
HplInput parse_hpl_input(std::string_view text);

}  // namespace lu
