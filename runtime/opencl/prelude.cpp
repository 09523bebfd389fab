#include "opencl/prelude.hpp"

#include <fmt/core.h>

namespace clsel {
namespace {

std::string by_dimension(const Sizes& values, std::uint64_t beyond) {
  return fmt::format("(size_t)(clsel_axis == 0 ? {}UL : clsel_axis == 1 ? {}UL : clsel_axis == 2 ? {}UL : {}UL)",
                     values[0], values[1], values[2], beyond);
}

}  // namespace

std::string prelude(const NdRange& range, std::size_t unit) {
  // The functions come first and the macros last, so that the former still reach the driver's own built-ins.
  std::string functions;
  std::string macros;
  const auto replace = [&](std::string_view name, std::string_view parameters, const std::string& value) {
    functions += fmt::format("size_t clsel_{0}_{3}({1});\nsize_t clsel_{0}_{3}({1}) {{ return {2}; }}\n", name,
                             parameters, value, unit);
    macros += fmt::format("#undef {0}\n#define {0} clsel_{0}_{1}\n", name, unit);
  };
  const std::string_view axis = "unsigned clsel_axis";
  const std::string offset = by_dimension(range.offset, 0);
  replace("get_group_id", axis,
          fmt::format("clsel_axis < {} ? get_group_id(clsel_axis) + (get_global_offset(clsel_axis) - {}) / "
                      "get_local_size(clsel_axis) : 0",
                      range.dimensions, offset));
  replace("get_num_groups", axis, by_dimension({range.groups(0), range.groups(1), range.groups(2)}, 1));
  replace("get_global_size", axis, by_dimension(range.global, 1));
  replace("get_global_offset", axis, offset);
  replace("get_global_linear_id", "void",
          fmt::format("((get_global_id(2) - {}UL) * {}UL + get_global_id(1) - {}UL) * {}UL + get_global_id(0) - {}UL",
                      range.offset[2], range.global[1], range.offset[1], range.global[0], range.offset[0]));
  return functions + macros;
}

std::string line_marker(std::size_t line, std::string_view label) {
  std::string name;
  for (const char c : label) {
    if (c == '"' || c == '\\') name += '\\';
    name += c == '\n' || c == '\r' ? ' ' : c;
  }
  return fmt::format("#line {} \"{}\"\n", line, name);
}

}  // namespace clsel
