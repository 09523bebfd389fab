#include "opencl/heads.hpp"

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

}  // namespace

std::size_t find_word(std::string_view text, std::string_view word, std::size_t from) {
  for (std::size_t at = text.find(word, from); at != nowhere; at = text.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((at == 0 || !in_name(text[at - 1])) && (end == text.size() || !in_name(text[end]))) return at;
  }
  return nowhere;
}

Heads find_heads(std::string_view text, std::string_view name) {
  Heads heads;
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
    if (!declared || after == text.size() || (text[after] != '{' && text[after] != ';')) {
      heads.called = true;
    } else {
      heads.found.push_back({open, end - 1, after});
    }
  }
  return heads;
}

}  // namespace clsel
