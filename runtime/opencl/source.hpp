#pragma once

#include <cctype>
#include <optional>
#include <string>
#include <string_view>

#include "model/kernel.hpp"
#include "model/launch.hpp"

namespace clsel {

inline bool in_name(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

/// The text with its comments turned into spaces. Lines and columns stay where they are.
std::string blank_comments(std::string_view text);

/// What a program's text may use. It errs on the side of yes.
struct SourceTraits {
  bool group_id = false;
  bool num_groups = false;
  bool global_size = false;
  bool global_offset = false;
  bool linear_id = false;
  bool sees_groups = false;
  std::uint64_t alignment = 16;
};

SourceTraits scan(const KernelSource& kernel);

/// Text to put before a program so that, in any chunk enqueued at its own global offset, the work-item functions
/// return what they would in the whole launch. It is the same for all chunks, depends only on the values that the
/// program uses, and is empty when it uses none. Units that are linked together need different numbers.
std::string prelude(const SourceTraits& traits, const NdRange& range, std::size_t unit = 0);

/// A macro whose value depends on the device, if it may change what the unit's code means.
std::optional<std::string> device_macro_in(const SourceUnit& unit);

/// A `#line` directive, after which the compiler's messages name `label`.
std::string line_marker(std::size_t line, std::string_view label);

}  // namespace clsel
