#include "platform/binary.hpp"

#include <algorithm>
#include <charconv>

namespace clsel::icd {
namespace {

constexpr std::string_view plain_line = "clsel program 1\n";
constexpr std::string_view files_line = "clsel program 2\n";

}  // namespace

KernelSource Code::source() const {
  const bool executable = type == CL_PROGRAM_BINARY_TYPE_EXECUTABLE;
  if (executable && !linked)
    return {.source = units.at(0).source,
            .options = units[0].options,
            .label = "the program",
            .includes = units[0].includes};
  return {.options = type == CL_PROGRAM_BINARY_TYPE_LIBRARY ? "-create-library" : link_options,
          .label = "the program",
          .units = units,
          .unlinked = type == CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT};
}

std::string to_binary(const Code& code) {
  if (code.type == CL_PROGRAM_BINARY_TYPE_NONE) return {};
  const bool has_files =
      std::ranges::any_of(code.units, [](const SourceUnit& unit) { return !unit.includes.files.empty(); });
  std::string binary(has_files ? files_line : plain_line);
  const auto put = [&](const std::string& text) { binary += std::to_string(text.size()) + "\n" + text; };
  put(std::to_string(code.type));
  put(code.linked ? "linked" : "whole");
  put(code.link_options);
  for (const SourceUnit& unit : code.units) {
    put(unit.options);
    put(unit.source);
    if (!has_files) continue;
    put(unit.includes.source_folder);
    put(unit.includes.base_folder);
    for (const SourceFile& file : unit.includes.files) {
      put(file.path);
      put(file.text);
    }
    put("");
  }
  return binary;
}

std::optional<Code> from_binary(std::string_view binary) {
  const bool has_files = binary.starts_with(files_line);
  if (!has_files && !binary.starts_with(plain_line)) return std::nullopt;
  std::vector<std::string> texts;
  // Some programs store one zero byte too many.
  for (binary.remove_prefix(plain_line.size()); binary.find_first_not_of('\0') != std::string_view::npos;) {
    std::size_t size = 0;
    const auto [end, error] = std::from_chars(binary.data(), binary.data() + binary.size(), size);
    binary.remove_prefix(static_cast<std::size_t>(end - binary.data()));
    if (error != std::errc{} || !binary.starts_with('\n') || size >= binary.size()) return std::nullopt;
    texts.emplace_back(binary.substr(1, size));
    binary.remove_prefix(1 + size);
  }
  if (texts.size() < 5 || (texts[1] != "linked" && texts[1] != "whole")) return std::nullopt;
  Code code{.linked = texts[1] == "linked", .link_options = texts[2]};
  for (const cl_program_binary_type type :
       {CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT, CL_PROGRAM_BINARY_TYPE_LIBRARY, CL_PROGRAM_BINARY_TYPE_EXECUTABLE}) {
    if (texts[0] == std::to_string(type)) code.type = type;
  }
  std::size_t read = 3;
  const auto next = [&] { return read++ < texts.size() ? texts[read - 1] : ""; };
  while (read < texts.size()) {
    SourceUnit& unit = code.units.emplace_back();
    unit.options = next();
    unit.source = next();
    if (!has_files) continue;
    unit.includes = {next(), next()};
    for (std::string path = next(); !path.empty(); path = next()) unit.includes.files.push_back({path, next()});
  }
  const bool complete = read == texts.size() && (code.linked || code.units.size() == 1);
  return complete && code.type != CL_PROGRAM_BINARY_TYPE_NONE ? std::optional(code) : std::nullopt;
}

}  // namespace clsel::icd
