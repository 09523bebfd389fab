#include "tpacf/titles.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace tpacf {
namespace {

bool is_among(std::string_view word, std::string_view list) {
  return !word.empty() && list.find(" " + std::string(word) + " ") != std::string_view::npos;
}

double size_of_unit(std::string_view word) {
  if (is_among(word, " deg degs degree degrees dms ddmmss ")) return degree;
  if (is_among(word, " rad rads radian radians ")) return 1;
  if (is_among(word, " hr hrs hour hours hourangle hms hhmmss ")) return hour;
  if (is_among(word, " arcmin arcmins arcminute arcminutes ")) return degree / 60;
  return is_among(word, " arcsec arcsecs arcsecond arcseconds ") ? degree / 3600 : 0;
}

bool is_frame(std::string_view word) { return is_among(word, " j2000 b1950 2000 1950 icrs fk4 fk5 "); }

std::string joined(const Fields& words) { return std::accumulate(words.begin(), words.end(), std::string()); }

}  // namespace

Unit unit_in(std::string_view text) {
  const Fields words = words_in(text);
  Unit unit{text.find("\u00b0") != std::string_view::npos ? degree : 0};
  bool has_parts = false;  // As in h:m:s.
  for (const std::string& word : words) {
    const double size = is_among(word, " h hh ") ? hour : is_among(word, " d dd ") ? degree : size_of_unit(word);
    const bool is_part = has_parts && is_among(word, " m mm s ss sss min sec arcmin arcsec ");
    const bool says_nothing = is_frame(word) || word.find_first_not_of("0123456789") == std::string::npos ||
                              is_among(word, " decimal in epoch sexagesimal double float real char float32 float64 ");
    if (is_part || says_nothing) continue;
    if (size == 0 || (unit.radians != 0 && unit.radians != size)) unit.unknown = word;
    if (size != 0) unit.radians = size;
    has_parts = size == hour || size == degree;
  }
  return unit;
}

Title read_title(std::string_view text) {
  const std::size_t bracket = std::min(text.find_first_of("([\xc2"), text.size());
  const std::string bare = joined(words_in(text.substr(0, bracket)));
  Title title{bare, joined(words_in(text)), bare, unit_in(text.substr(bracket))};
  // Frames and units may follow the name with or without a gap, so the longest goes first.
  for (std::size_t start = 2; start < title.name.size(); ++start) {
    const std::string end = title.name.substr(start);
    if (!is_frame(end) && size_of_unit(end) == 0 && end != "in") continue;
    if (title.unit.radians == 0) title.unit.radians = size_of_unit(end);
    title.name.resize(start);
    start = 1;
  }
  return title;
}

Fields split_titles(std::string_view line, char separator) {
  Fields titles;
  std::ptrdiff_t open = 0;
  for (const std::string& field : split_fields(line, separator)) {
    const bool continues = separator == ' ' && (field.starts_with('(') || field.starts_with('[') ||
                                                (!titles.empty() && words_in(titles.back()) == Fields{"right"}));
    !titles.empty() && (open > 0 || continues) ? titles.back() += " " + field : titles.emplace_back(field);
    for (const char c : field) open += c == '(' || c == '[' ? 1 : c == ')' || c == ']' ? -1 : 0;
  }
  return titles;
}

int likelihood(std::string_view name, std::size_t axis) {
  constexpr std::array usual{" ra rightascension racoord coordra ", " dec de decl declination deccoord coorddec "};
  constexpr std::array others{" alpha alphawin lon long longitude glon l ramean plugra targetra ",
                              " delta deltawin lat latitude glat b decmean plugdec targetdec "};
  return is_among(name, usual.at(axis)) ? 2 : is_among(name, others.at(axis)) ? 1 : 0;
}

}  // namespace tpacf
