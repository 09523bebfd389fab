#include "opencl/source.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <algorithm>

#include "model/text.hpp"

namespace clsel {
namespace {

std::string without_line_splices(std::string text) {
  std::erase(text, '\r');
  std::string joined;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text.compare(i, 2, "\\\n") == 0) {
      ++i;
    } else {
      joined += text[i];
    }
  }
  return joined;
}

// Where the comment or the literal that starts at `i` ends; `i` if none starts there.
std::size_t skip_token(std::string_view text, std::size_t i) {
  if (text.substr(i, 2) == "/*") return std::min(text.find("*/", i + 2), text.size() - 2) + 2;
  const bool comment = text.substr(i, 2) == "//";
  if (!comment && text[i] != '"' && text[i] != '\'') return i;
  std::size_t end = i + 1;
  for (; end < text.size() && text[end] != '\n'; ++end) {
    if (!comment && text[end] == text[i]) return end + 1;
    if (text[end] == '\\' && text.substr(end + 1, 2) == "\r\n") {
      end += 2;
    } else if (text[end] == '\\' && (!comment || text.substr(end + 1, 1) == "\n")) {
      ++end;
    }
  }
  return std::min(end, text.size());
}

// False if the type only ever names values, as in `float8 x`, `(float8)(...)` and `convert_float8(...)`.
bool may_be_pointed_to(std::string_view text, std::string_view type) {
  for (std::size_t at = text.find(type); at != std::string_view::npos; at = text.find(type, at + 1)) {
    const std::string_view before = trim(text.substr(0, at));
    const std::string_view after = text.substr(at + type.size());
    const std::string_view declared = after.substr(0, after.find_first_of("=;,(){*\n"));
    const bool declares_value = after.starts_with(' ') && after.size() > declared.size() &&
                                after[declared.size()] != '*' && after[declared.size()] != '\n';
    const bool casts = after.starts_with(')') && before.size() > 1 && before.ends_with('(') &&
                       !in_name(trim(before.substr(0, before.size() - 1)).back());
    if (!declares_value && !casts && !after.starts_with('(')) return true;
  }
  return false;
}

// In a condition, any reserved name may be a driver's. Elsewhere those are keywords and attributes.
std::optional<std::string> device_macro_on(std::string_view line, bool in_condition) {
  for (std::size_t at = 0; at < line.size(); ++at) {
    const std::string_view name(line.begin() + at, std::find_if_not(line.begin() + at, line.end(), in_name));
    at += name.size();
    const auto starts = [&](std::string_view prefix) { return name.starts_with(prefix); };
    const auto has = [&](std::initializer_list<std::string_view> prefixes) {
      return std::ranges::any_of(prefixes, starts);
    };
    const bool is_guard =
        name.ends_with("_H") || name.ends_with("_H_") || name.ends_with("_H__") || name.ends_with("_CL__");
    if (has({"cl_khr_", "cl_nv_", "cl_amd_", "cl_intel_", "cl_arm_", "cl_ext_", "cles_", "__OPENCL_", "__opencl_",
             "__IMAGE_SUPPORT", "FP_FAST_FMA", "__LINE__", "__COUNTER__", "__clang", "__NV_", "__AMD"}) ||
        (in_condition && !is_guard && has({"_", "CL_VERSION_", "POCL_"})))
      return std::string(name);
  }
  return std::nullopt;
}

std::string by_dimension(const Sizes& values, std::uint64_t beyond) {
  return fmt::format("(d == 0 ? (size_t){}UL : d == 1 ? (size_t){}UL : d == 2 ? (size_t){}UL : (size_t){})", values[0],
                     values[1], values[2], beyond);
}

}  // namespace

std::string blank_comments(std::string_view text) {
  std::string result(text);
  for (std::size_t i = 0; i < text.size();) {
    const std::size_t end = std::max(skip_token(text, i), i + 1);
    for (std::size_t j = i; j < end && text[i] == '/' && end > i + 1; ++j) {
      if (text[j] != '\n') result[j] = ' ';
    }
    i = end;
  }
  return result;
}

SourceTraits scan(const KernelSource& kernel) {
  std::string text;
  for (const SourceUnit& unit : units_of(kernel))
    text += blank_comments(without_line_splices(unit.source)) + "\n" + unit.options + "\n";
  const auto contains = [&](std::string_view part) { return text.find(part) != std::string::npos; };
  // Pasted tokens and files that only the compiler will read can hide any name.
  const bool hidden = contains("##") || contains("include");
  const auto may_use = [&](std::string_view name) { return hidden || contains(name); };

  SourceTraits traits;
  traits.group_id = may_use("get_group_id");
  traits.num_groups = may_use("get_num_groups");
  traits.global_size = may_use("get_global_size");
  traits.global_offset = may_use("get_global_offset");
  traits.linear_id = may_use("get_global_linear_id");
  traits.sees_groups = may_use("local") || may_use("group") || may_use("barrier");
  const bool compound = contains("struct") || contains("union") || contains("typedef") || contains("typeof");
  if (contains("aligned") || contains("vector")) traits.alignment = 128;
  for (const std::string_view wide : {"short16", "half16", "int8", "int16", "float8", "float16", "long3", "long4",
                                      "long8", "long16", "double3", "double4", "double8", "double16"}) {
    if (hidden || (compound && contains(wide)) || may_be_pointed_to(text, wide)) traits.alignment = 128;
  }
  return traits;
}

std::string prelude(const SourceTraits& traits, const NdRange& range, std::size_t unit) {
  // The functions come first and the macros last, so that the former still reach the driver's own built-ins.
  std::string functions;
  std::string macros;
  const auto replace = [&](std::string_view name, std::string_view parameters, const std::string& value) {
    functions += fmt::format("size_t clsel_{0}_{3}({1});\nsize_t clsel_{0}_{3}({1}) {{ return {2}; }}\n", name,
                             parameters, value, unit);
    macros += fmt::format("#undef {0}\n#define {0} clsel_{0}_{1}\n", name, unit);
  };
  const std::string offset = by_dimension(range.offset, 0);
  if (traits.group_id) {
    replace("get_group_id", "uint d",
            fmt::format("d < {} ? get_group_id(d) + (get_global_offset(d) - {}) / get_local_size(d) : 0",
                        range.dimensions, offset));
  }
  if (traits.num_groups) {
    replace("get_num_groups", "uint d", by_dimension({range.groups(0), range.groups(1), range.groups(2)}, 1));
  }
  if (traits.global_size) replace("get_global_size", "uint d", by_dimension(range.global, 1));
  if (traits.global_offset) replace("get_global_offset", "uint d", offset);
  if (traits.linear_id) {
    replace("get_global_linear_id", "void",
            fmt::format("((get_global_id(2) - {}UL) * {}UL + get_global_id(1) - {}UL) * {}UL + get_global_id(0) - {}UL",
                        range.offset[2], range.global[1], range.offset[1], range.global[0], range.offset[0]));
  }
  return functions + macros;
}

std::optional<std::string> device_macro_in(const SourceUnit& unit) {
  // For each open conditional. One that only enables extensions, or stops the build, changes nothing.
  std::vector<std::optional<std::string>> open;
  for (const std::string& line : split(blank_comments(without_line_splices(unit.source)) + "\n" + unit.options, '\n')) {
    const std::string_view directive = line.starts_with('#') ? trim(std::string_view(line).substr(1)) : "";
    if (directive.starts_with("if")) open.emplace_back();
    if (directive.starts_with("if") || directive.starts_with("elif")) {
      if (!open.empty() && !open.back()) open.back() = device_macro_on(directive, true);
    } else if (directive.starts_with("endif")) {
      if (!open.empty()) open.pop_back();
    } else if (!directive.starts_with("else") && !directive.starts_with("pragma") && !directive.starts_with("error") &&
               !directive.starts_with("warning") && !directive.starts_with("line")) {
      if (const auto within = std::ranges::find_if(open, [](const auto& name) { return name.has_value(); });
          within != open.end())
        return *within;
      if (auto name = device_macro_on(line, false)) return name;
    }
  }
  return std::nullopt;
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
