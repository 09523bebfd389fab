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

// Where the quote ends that starts a field, if one does. Within it, two quotes stand for one.
std::optional<std::size_t> closing_quote(std::string_view field, char separator) {
  if (field.empty() || (field[0] != '"' && field[0] != '\'')) return std::nullopt;
  for (std::size_t at = field.find(field[0], 1); at != std::string_view::npos; at = field.find(field[0], at + 1)) {
    const char next = at + 1 < field.size() ? field[at + 1] : separator;
    if (next == separator || is_blank(next)) return at;
    if (next == field[0] && at + 2 < field.size() && field[at + 2] != separator) ++at;
  }
  return std::nullopt;
}

}  // namespace

char separator_of(std::string_view row) {
  const auto are_angles = [](const Fields& fields) {
    return fields.size() > 1 && std::ranges::all_of(fields, [](const std::string& field) {
             return parse_angle(field) && !field.ends_with(',');
           });
  };
  // Tabs that only pad or align are blanks like any other.
  const bool padded =
      row.starts_with('\t') || row.find(",\t") != std::string::npos || row.find(";\t") != std::string::npos;
  for (const char separator : separators.substr(padded ? 1 : 0)) {
    const Fields fields = split_fields(row, separator);
    if (separator == ',' && !(fields.size() == 2 && are_angles(fields)) && are_angles(split_fields(row, ' '))) continue;
    if (fields.size() > 1) return separator;
  }
  return row.find(';') != std::string::npos ? ';' : row.find(',') != std::string::npos ? ',' : ' ';
}

Fields split_fields(std::string_view line, char separator) {
  Fields fields;
  const std::string_view ends = separator == ' ' ? " \t" : std::string_view(&separator, 1);
  while (true) {
    line.remove_prefix(std::min(line.find_first_not_of(separator == '\t' ? " " : " \t"), line.size()));
    const std::optional<std::size_t> quote = closing_quote(line, separator);
    const std::size_t end = line.find_first_of(ends, quote.value_or(0));
    std::string& field = fields.emplace_back(line.substr(0, end));
    if (quote) {
      field.erase(*quote, 1).erase(0, 1);
      replace_all(field, std::string(2, line[0]), line.substr(0, 1));
    }
    field.erase(field.find_last_not_of(" \t") + 1).erase(0, field.find_first_not_of(" \t"));
    if (end == std::string_view::npos) break;
    line.remove_prefix(end + 1);
  }
  while (!fields.empty() && fields.back().empty()) fields.pop_back();
  return fields;
}

Fields words_in(std::string_view text) {
  Fields words;
  bool within = false;
  for (const unsigned char c : text) {
    if (std::isalnum(c) != 0 && !within) words.emplace_back();
    within = std::isalnum(c) != 0;
    if (within) words.back() += static_cast<char>(std::tolower(c));
  }
  return words;
}

std::optional<double> parse_number(std::string text) {
  if (text.starts_with('+')) text.erase(0, 1);
  std::ranges::replace(text, ',', '.');
  for (const std::string_view fortran : {"D+", "D-", "d+", "d-"})
    replace_all(text, fortran, fortran[1] == '+' ? "e+" : "e-");
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size() && std::isfinite(value) ? std::optional(value)
                                                                                          : std::nullopt;
}

std::optional<Angle> parse_angle(std::string text) {
  replace_all(text, "\u2212", "-");
  if (const auto number = parse_number(text)) return Angle{*number};
  for (const auto& [sign, letter] :
       {std::pair{"\u00b0", "d"}, {"\u2032", "m"}, {"\u2033", "s"}, {"''", "s"}, {"\"", "s"}, {"'", "m"}})
    replace_all(text, sign, letter);
  Angle angle{0, true, text.find('d') != std::string::npos, text.find('h') != std::string::npos};
  // Minutes or seconds alone would pass for degrees.
  if (const std::size_t mark = text.find_first_of(":hdms ");
      mark != std::string::npos && (text[mark] == 'm' || text[mark] == 's'))
    return std::nullopt;
  std::ranges::replace_if(
      text, [](char c) { return std::string_view(":hdms").find(c) != std::string_view::npos; }, ' ');
  const Fields parts = split_fields(text, ' ');
  if (parts.empty() || parts.size() > 3) return std::nullopt;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const auto part = parse_number(parts[i]);
    const bool last = i + 1 == parts.size();
    if (!part || (i > 0 && (*part < 0 || *part > 60)) || (!last && *part != std::floor(*part))) return std::nullopt;
    angle.value += std::abs(*part) / std::pow(60, static_cast<double>(i));
  }
  // The sign of "-00:30" is in no number's value.
  if (parts[0].starts_with('-')) angle.value = -angle.value;
  return angle;
}

}  // namespace tpacf
