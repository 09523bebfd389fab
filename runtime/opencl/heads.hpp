#pragma once

// Finding a function's head in OpenCL C whose comments have been blanked.

#include <string_view>
#include <vector>

namespace clsel {

/// Where `word` stands alone, from `from` on; else npos.
std::size_t find_word(std::string_view text, std::string_view word, std::size_t from);

struct Head {
  std::size_t open = 0;  ///< The parentheses around the parameters.
  std::size_t close = 0;
  std::size_t after = 0;  ///< The brace of a definition, or the semicolon of a prototype.
};

struct Heads {
  std::vector<Head> found;
  bool called = false;
};

/// The declarations of a function that returns void.
Heads find_heads(std::string_view text, std::string_view name);

}  // namespace clsel
