#include "opencl/shifting.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "opencl/heads.hpp"
#include "opencl/source.hpp"

namespace clsel {
namespace {

// In `float* const p`, the pointer itself must become assignable.
void drop_pointers_const(std::string& source, std::string_view text, const Head& head) {
  const std::string_view list = text.substr(0, head.close);
  for (std::size_t at = find_word(list, "const", head.open); at != std::string_view::npos;
       at = find_word(list, "const", at + 1)) {
    if (text[list.find_last_of("(,*", at)] == '*') source.replace(at, 5, 5, ' ');
  }
}

}  // namespace

std::optional<std::string> with_shifts(const KernelSource& kernel, const std::vector<Parameter>& parameters) {
  std::string added;
  std::string shifts;
  for (const Parameter& parameter : parameters) {
    if (parameter.kind == ParameterKind::unknown || parameter.name.empty()) return std::nullopt;
    if (parameter.kind != ParameterKind::buffer) continue;
    added += fmt::format(", ulong clsel_shift_{}", parameter.name);
    shifts += fmt::format(" {0} = ({1} void*)(({1} char*){0} - clsel_shift_{0});", parameter.name,
                          parameter.constant ? "__constant" : "__global");
  }
  const std::string text = blank_comments(kernel.source);
  const auto [heads, called] = find_heads(text, kernel.name);
  // Callers would lack the new arguments.
  if (called || std::ranges::none_of(heads, [&](const Head& head) { return text[head.after] == '{'; }))
    return std::nullopt;
  std::string source = kernel.source;
  for (auto head = heads.rbegin(); head != heads.rend(); ++head) {
    if (text[head->after] == '{') source.insert(head->after + 1, shifts);
    source.insert(head->close, added);
    drop_pointers_const(source, text, *head);
  }
  return source;
}

}  // namespace clsel
