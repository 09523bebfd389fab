#include "tpacf/fields.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

namespace tpacf {
namespace {

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (std::size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
}

bool is_blank(char c) { return c == ' ' || c == '\t'; }

}  // namespace

char separator_of(std::string_view line) {
  std::string bare;
  bool quoted = false;
  for (const char c : line) {
    quoted = quoted != (c == '"');
    if (!quoted) bare += c;
  }
  // Tabs that only pad or align are blanks like any other.
  const bool padded =
      bare.starts_with('\t') || bare.find(",\t") != std::string::npos || bare.find(";\t") != std::string::npos;
  for (const char separator : std::string_view(padded ? ";|," : "\t;|,")) {
    if (bare.find(separator) != std::string::npos) return separator;
  }
  return ' ';
}

Fields split_fields(std::string_view line, char separator) {
  Fields fields(1);
  bool quoted = false;
  bool started = false;
  for (const char c : line) {
    if (c == '"') {
      quoted = !quoted;
      started = true;
    } else if (!quoted && (separator == ' ' ? is_blank(c) && started : c == separator)) {
      fields.emplace_back();
      started = false;
    } else if (!fields.back().empty() || !is_blank(c)) {
      fields.back() += c;
      started = true;
    }
  }
  for (std::string& field : fields) field.erase(field.find_last_not_of(" \t") + 1);
  while (!fields.empty() && fields.back().empty()) fields.pop_back();
  return fields;
}

std::string plain_word(std::string_view text) {
  std::string word;
  for (const unsigned char c : text) {
    if (std::isalnum(c) != 0) word += static_cast<char>(std::tolower(c));
  }
  return word;
}

std::optional<double> parse_number(std::string text, bool decimal_comma) {
  if (text.starts_with('+')) text.erase(0, 1);
  if (decimal_comma) std::ranges::replace(text, ',', '.');
  for (const std::string_view fortran : {"D+", "D-", "d+", "d-"})
    replace_all(text, fortran, fortran[1] == '+' ? "e+" : "e-");
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size() && std::isfinite(value) ? std::optional(value)
                                                                                          : std::nullopt;
}

std::optional<Angle> parse_angle(std::string text, bool decimal_comma) {
  replace_all(text, "\u2212", "-");
  if (const auto number = parse_number(text, decimal_comma)) return Angle{*number};
  for (const auto& [sign, letter] : {std::pair{"\u00b0", "d"}, {"\u2032", "m"}, {"\u2033", "s"}})
    replace_all(text, sign, letter);
  Angle angle{0, true, text.find('d') != std::string::npos};
  std::ranges::replace_if(
      text, [](char c) { return std::string_view(":hdms'").find(c) != std::string_view::npos; }, ' ');
  const Fields parts = split_fields(text, ' ');
  if (parts.empty() || parts.size() > 3) return std::nullopt;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const auto part = parse_number(parts[i], decimal_comma);
    const bool last = i + 1 == parts.size();
    if (!part || (i > 0 && (*part < 0 || *part > 60)) || (!last && *part != std::floor(*part))) return std::nullopt;
    angle.value += std::abs(*part) / std::pow(60, static_cast<double>(i));
  }
  // The sign of "-00:30" is in no number's value.
  if (parts[0].starts_with('-')) angle.value = -angle.value;
  return angle;
}

}  // namespace tpacf
