#include "opencl/shifting.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "opencl/source.hpp"

namespace clsel {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;

std::size_t skip_space(std::string_view text, std::size_t at) {
  return std::min(text.find_first_not_of(" \t\r\n\\", at), text.size());
}

// Just behind the parentheses that open at `at`.
std::size_t skip_parentheses(std::string_view text, std::size_t at) {
  if (!text.substr(at).starts_with('(')) return nowhere;
  for (int depth = 0; at < text.size(); ++at) {
    depth += text[at] == '(' ? 1 : text[at] == ')' ? -1 : 0;
    if (depth == 0) return at + 1;
  }
  return nowhere;
}

std::size_t find_word(std::string_view text, std::string_view word, std::size_t from) {
  for (std::size_t at = text.find(word, from); at != nowhere; at = text.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((at == 0 || !in_name(text[at - 1])) && (end == text.size() || !in_name(text[end]))) return at;
  }
  return nowhere;
}

struct Head {
  std::size_t open = 0;
  std::size_t close = 0;
  std::size_t after = 0;  // The brace of a definition, or the semicolon of a prototype.
};

// Empty if the name is also called, since callers would lack the new arguments.
std::vector<Head> find_heads(std::string_view text, std::string_view name) {
  std::vector<Head> heads;
  for (std::size_t at = find_word(text, name, 0); at != nowhere; at = find_word(text, name, at + 1)) {
    const std::size_t open = skip_space(text, at + name.size());
    const std::size_t end = skip_parentheses(text, open);
    if (end == nowhere) continue;
    std::size_t after = skip_space(text, end);
    while (text.substr(after).starts_with("__attribute__")) {
      after = skip_space(text, skip_parentheses(text, skip_space(text, after + std::size("__attribute__") - 1)));
    }
    const std::size_t statement = text.substr(0, at).find_last_of(";{}") + 1;
    const bool declared = find_word(text.substr(0, at), "void", statement) != nowhere;
    if (!declared || after == text.size() || (text[after] != '{' && text[after] != ';')) return {};
    heads.push_back({open, end - 1, after});
  }
  return heads;
}

// In `float* const p`, the pointer itself must become assignable.
void drop_pointers_const(std::string& source, std::string_view text, const Head& head) {
  const std::string_view list = text.substr(0, head.close);
  for (std::size_t at = find_word(list, "const", head.open); at != nowhere; at = find_word(list, "const", at + 1)) {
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
  const std::vector<Head> heads = find_heads(text, kernel.name);
  if (std::ranges::none_of(heads, [&](const Head& head) { return text[head.after] == '{'; })) return std::nullopt;
  std::string source = kernel.source;
  for (auto head = heads.rbegin(); head != heads.rend(); ++head) {
    if (text[head->after] == '{') source.insert(head->after + 1, shifts);
    source.insert(head->close, added);
    drop_pointers_const(source, text, *head);
  }
  return source;
}

}  // namespace clsel
