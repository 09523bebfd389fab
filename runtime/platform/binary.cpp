#include "platform/binary.hpp"

#include <charconv>

namespace clsel::icd {
namespace {

constexpr std::string_view first_line = "clsel program 1\n";

}  // namespace

KernelSource Code::source() const {
  const bool executable = type == CL_PROGRAM_BINARY_TYPE_EXECUTABLE;
  if (executable && !linked) return {"", units.at(0).source, units.at(0).options, "the program"};
  return {.options = type == CL_PROGRAM_BINARY_TYPE_LIBRARY ? "-create-library" : link_options,
          .label = "the program",
          .units = units,
          .unlinked = type == CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT};
}

std::string to_binary(const Code& code) {
  if (code.type == CL_PROGRAM_BINARY_TYPE_NONE) return {};
  std::string binary(first_line);
  const auto put = [&](const std::string& text) { binary += std::to_string(text.size()) + "\n" + text; };
  put(std::to_string(code.type));
  put(code.linked ? "linked" : "whole");
  put(code.link_options);
  for (const SourceUnit& unit : code.units) {
    put(unit.options);
    put(unit.source);
  }
  return binary;
}

std::optional<Code> from_binary(std::string_view binary) {
  if (!binary.starts_with(first_line)) return std::nullopt;
  std::vector<std::string> texts;
  // Some programs store one zero byte too many.
  for (binary.remove_prefix(first_line.size()); binary.find_first_not_of('\0') != std::string_view::npos;) {
    std::size_t size = 0;
    const auto [end, error] = std::from_chars(binary.data(), binary.data() + binary.size(), size);
    binary.remove_prefix(static_cast<std::size_t>(end - binary.data()));
    if (error != std::errc{} || !binary.starts_with('\n') || size >= binary.size()) return std::nullopt;
    texts.emplace_back(binary.substr(1, size));
    binary.remove_prefix(1 + size);
  }
  if (texts.size() < 5 || texts.size() % 2 == 0 || (texts[1] != "linked" && (texts[1] != "whole" || texts.size() != 5)))
    return std::nullopt;
  Code code{.linked = texts[1] == "linked", .link_options = texts[2]};
  for (const cl_program_binary_type type :
       {CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT, CL_PROGRAM_BINARY_TYPE_LIBRARY, CL_PROGRAM_BINARY_TYPE_EXECUTABLE}) {
    if (texts[0] == std::to_string(type)) code.type = type;
  }
  for (std::size_t i = 3; i < texts.size(); i += 2) code.units.push_back({texts[i + 1], texts[i]});
  return code.type != CL_PROGRAM_BINARY_TYPE_NONE ? std::optional(code) : std::nullopt;
}

}  // namespace clsel::icd
