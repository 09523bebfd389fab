#include "tpacf/heading.hpp"

#include <algorithm>

#include "files/io.hpp"

namespace tpacf {
namespace {

constexpr std::array<const char*, 2> axis_names{"right ascension", "declination"};
constexpr double most_columns = 1e4;

using Columns = std::array<std::size_t, 2>;

bool is_angle(const std::string& field) { return parse_angle(field).has_value(); }

bool has_angles(const Fields& fields, Columns columns) {
  return std::ranges::all_of(columns,
                             [&](std::size_t column) { return column < fields.size() && is_angle(fields[column]); });
}

bool names_ascension(const std::string& word) {
  return word == "ascension" || likelihood(read_title(word).name, 0) > 0;
}

// An IPAC table has bars around its titles only.
bool is_barred(const Line& line) { return line.text[line.text.find_first_not_of(" \t")] == '|'; }

std::string_view body_of(const Line& line) {
  const std::string_view text = line.text;
  if (is_barred(line)) return text.substr(text.find('|') + 1);
  // As in "# columns: ra dec".
  const std::size_t colon = text.find(':');
  return line.is_comment && colon != std::string_view::npos && words_in(text.substr(0, colon)).size() == 1 &&
                 text.substr(0, colon).find_first_of("([") == std::string_view::npos
             ? text.substr(colon + 1)
             : text;
}

Fields fields_of(const Line& line) { return split_fields(body_of(line), separator_of(body_of(line))); }

std::optional<Columns> find_columns(const Fields& titles, const Wishes& wishes) {
  const auto is_prose = [](const std::string& title) {
    return title == "and" || title == "of" || title == "are" || title == "in";
  };
  if (std::ranges::any_of(titles, is_prose)) return std::nullopt;
  Columns columns{};
  for (const std::size_t axis : {0, 1}) {
    const std::string wanted = wishes.columns.empty() ? "" : read_title(wishes.columns[axis]).full;
    const auto merit = [&](const std::string& text) {
      const Title title = read_title(text);
      if (!wanted.empty()) return title.full == wanted ? 3 : title.bare == wanted ? 2 : title.name == wanted ? 1 : 0;
      return likelihood(title.name, axis) * 2 + (likelihood(title.bare, axis) == 2 ? 1 : 0) +
             (likelihood(title.name, axis) == 1 && title.name != title.bare ? 1 : 0) -
             (likelihood(title.name, axis) == 2 && title.full.find("1950") != std::string::npos ? 1 : 0);
    };
    const auto best = std::ranges::max_element(titles, {}, merit);
    if (best == titles.end() || merit(*best) == 0) return std::nullopt;
    columns[axis] = static_cast<std::size_t>(best - titles.begin());
  }
  return columns[0] != columns[1] ? std::optional(columns) : std::nullopt;
}

bool has_titles(const Line& line, const Wishes& wishes) {
  return std::ranges::any_of(separators, [&](char separator) {
    return find_columns(split_titles(body_of(line), separator), wishes).has_value();
  });
}

bool is_rule(const Line& line) { return line.text.find_first_not_of("-=+|:,; \t") == std::string::npos; }

// Whether both angles go on in the next two fields, as in "12 30 01.5 -05 10 20". The sign may have a field too.
bool has_parts(const Fields& fields, Columns columns) {
  const auto is_whole = [](const std::string& field) {
    return field.find_first_not_of("+-0123456789") == std::string::npos;
  };
  const auto goes_on = [&](std::size_t at) {
    return at + 2 < fields.size() && is_whole(fields[at]) && is_whole(fields[at + 1]) &&
           is_angle(fields[at] + " " + fields[at + 1] + " " + fields[at + 2]);
  };
  const std::size_t gap = std::ranges::max(columns) - std::ranges::min(columns);
  return (gap == 3 || gap == 4) && std::ranges::all_of(columns, goes_on);
}

class HeadingReader {
 public:
  HeadingReader(std::span<const Line> heading, const Line& row, const Wishes& wishes)
      : heading_(heading), row_(row), wishes_(wishes) {}

  Layout read() {
    layout_.separator = separator_of(row_.text);
    layout_.width = split_fields(row_.text, layout_.separator).size();
    const bool numbered = !wishes_.columns.empty() && std::ranges::all_of(wishes_.columns, is_angle);
    if (numbered || !(take_header_row() || take_listed_titles() || take_commented_titles())) take_untitled();
    for (const Line& line : heading_) {
      const Fields fields = fields_of(line);
      const bool is_count = !line.is_comment && fields.size() == 1 && parse_number(fields[0]);
      if (is_count) layout_.announced_rows = parse_number(fields[0]);
      if (titles_ != nullptr && &line > titles_ && !is_count && !is_rule(line)) take_units_row(line);
    }
    for (const Line& line : heading_) take_described_unit(line);
    for (const Line& line : heading_) refuse_stray_unit(line);
    layout_.in_parts = has_parts(layout_.split(row_.text), layout_.columns);
    return layout_;
  }

 private:
  [[noreturn]] void refuse(const Line& line, std::string_view cause) const { refuse_line(wishes_.file, line, cause); }

  void take_unit(std::size_t axis, const Unit& unit, const Line& line) {
    if (wishes_.units_override || (wishes_.has_units && !unit.unknown.empty())) return;
    double& known = layout_.units[axis];
    if (!unit.unknown.empty())
      refuse(line, fmt::format("\"{}\" is no known unit of {}; give --units", unit.unknown, axis_names[axis]));
    if (unit.radians != 0 && known != 0 && known != unit.radians)
      refuse(line, fmt::format("the {} has had another unit above; give --units", axis_names[axis]));
    if (unit.radians != 0) known = unit.radians;
  }

  void take_titles(const Fields& titles, Columns columns, const Line& line) {
    layout_.columns = columns;
    for (const std::size_t axis : {0, 1}) {
      const Title title = read_title(titles[columns[axis]]);
      // VizieR adds columns of its own, with an underscore before the same title.
      const auto is_twin = [&](const std::string& other) {
        return read_title(other).full == title.full && other.starts_with('_') == titles[columns[axis]].starts_with('_');
      };
      if (std::ranges::count_if(titles, is_twin) > 1)
        refuse(line, fmt::format("several columns have the title of the {}; give --columns with their numbers",
                                 axis_names[axis]));
      names_[axis] = title.bare;
      take_unit(axis, title.unit, line);
    }
  }

  bool keeps_to_bars(const Line& titles, Columns columns) {
    Layout barred;
    for (std::size_t at = titles.text.find('|'); at != std::string::npos; at = titles.text.find('|', at + 1)) {
      if (at < row_.text.size() && row_.text[at] != ' ') return false;
      barred.bars.push_back(at);
    }
    if (!is_barred(titles) || !has_angles(barred.split(row_.text), columns)) return false;
    layout_.bars = std::move(barred.bars);
    return true;
  }

  // The titles must be those of the first row's fields. Only with a separator that shows empty fields may it lack some.
  bool fits(const Line& line, bool needs_angles) {
    for (const char separator : separators) {
      Fields titles = split_titles(body_of(line), separator);
      // R and pandas write no title over the numbers of the rows.
      const Fields own_fields = split_fields(row_.text, separator);
      if (!line.is_comment && own_fields.size() == titles.size() + 1 &&
          (own_fields[0] == "0" || own_fields[0] == "1") && separator != ',')
        titles.insert(titles.begin(), "row");
      const std::optional<Columns> columns = find_columns(titles, wishes_);
      if (!columns) continue;
      if (separator == '|' && keeps_to_bars(line, *columns)) {
        std::tie(layout_.separator, layout_.width, title_separator_, titles_) =
            std::tuple('|', titles.size(), '|', &line);
        take_titles(titles, *columns, line);
        return true;
      }
      for (const char own : {separator, line.is_comment || is_barred(line) ? separator_of(row_.text) : separator}) {
        const Fields fields = split_fields(own == '|' ? body_of(row_) : row_.text, own);
        const bool aligns = own == '\t' && std::ranges::count(titles, "") > 0 &&
                            std::ranges::count(row_.text, own) != std::ranges::count(body_of(line), own);
        const bool may_be_short =
            own == separator && own != ' ' && !line.is_comment && (fields.size() > 1 || !needs_angles);
        if (aligns || fields.size() > titles.size() || (fields.size() < titles.size() && !may_be_short)) continue;
        if (needs_angles && !has_angles(fields, *columns)) continue;
        std::tie(layout_.separator, layout_.width, title_separator_, titles_) =
            std::tuple(own, titles.size(), separator, &line);
        take_titles(titles, *columns, line);
        return true;
      }
    }
    return false;
  }

  bool take_header_row() {
    for (auto line = heading_.rbegin(); line != heading_.rend(); ++line) {
      if (line->is_comment || !has_titles(*line, wishes_)) continue;
      if (fits(*line, true) || fits(*line, false)) return true;
      refuse(row_, fmt::format("its {} fields do not match the titles in line {}; give --columns with their numbers",
                               layout_.width, line->number));
    }
    return false;
  }

  bool take_commented_titles() {
    return std::any_of(heading_.rbegin(), heading_.rend(),
                       [&](const Line& line) { return line.is_comment && fits(line, true); });
  }

  // A comment for each column, as in "# 2 ALPHA_J2000 Right ascension [deg]" or "# Column 2: RA".
  bool take_listed_titles() {
    Fields titles;
    const Line* last = nullptr;
    for (const Line& line : heading_) {
      Fields parts = split_titles(line.text, ' ');
      if (!parts.empty() && (words_in(parts[0]) == Fields{"column"} || words_in(parts[0]) == Fields{"col"}))
        parts.erase(parts.begin());
      const Fields lead = words_in(parts.empty() ? "" : parts[0]);
      const double number =
          line.is_comment && parts.size() > 1 && lead.size() == 1 ? parse_number(lead[0]).value_or(0) : 0;
      if (number < static_cast<double>(titles.size() + 1) || number > most_columns) continue;
      titles.resize(static_cast<std::size_t>(number));
      const std::size_t bracket = line.text.rfind('[');
      titles.back() = parts[1] + (bracket != std::string::npos ? line.text.substr(bracket) : "");
      last = &line;
    }
    const std::optional<Columns> columns = find_columns(titles, wishes_);
    if (columns) take_titles(titles, *columns, *last);
    return columns.has_value();
  }

  void take_untitled() {
    for (std::size_t axis = 0; axis < wishes_.columns.size(); ++axis) {
      const double number = parse_number(wishes_.columns[axis]).value_or(0);
      if (number < 1 || number > static_cast<double>(layout_.width))
        refuse(row_, fmt::format("there is no column \"{}\"", wishes_.columns[axis]));
      layout_.columns[axis] = static_cast<std::size_t>(number) - 1;
    }
    if (!wishes_.columns.empty()) return;
    const auto unclear = [&](const Line& line) {
      refuse(line,
             fmt::format("no title says which of the {} columns are right ascension and declination; give --columns",
                         layout_.width));
    };
    if (layout_.width != 2) unclear(row_);
    bool has_ascension = false;
    for (const Line& line : heading_) {
      if (!line.is_comment && !is_rule(line) && split_titles(body_of(line), layout_.separator).size() == 2)
        unclear(line);
      for (const std::string& word : words_in(line.text)) {
        has_ascension = has_ascension || names_ascension(word);
        if (!has_ascension && likelihood(read_title(word).name, 1) > 0 && has_word_for_ascension()) unclear(line);
      }
    }
  }

  bool has_word_for_ascension() const {
    return std::ranges::any_of(
        heading_, [](const Line& line) { return std::ranges::any_of(words_in(line.text), names_ascension); });
  }

  // Under the titles, only units and types may stand. A comment may also be something else.
  void take_units_row(const Line& line) {
    const Fields fields = split_fields(body_of(line), title_separator_);
    // With blanks, columns without a unit leave no trace. Two units can then only be those of the two angles.
    const bool only_two =
        title_separator_ == ' ' && fields.size() == 2 && unit_in(fields[0]).radians * unit_in(fields[1]).radians > 0;
    const bool aligned = title_separator_ != ' ' || fields.size() == layout_.width || only_two;
    std::array<Unit, 2> units;
    for (const std::size_t axis : {0, 1}) {
      const std::size_t column = !only_two                                           ? layout_.columns[axis]
                                 : layout_.columns[axis] > layout_.columns[1 - axis] ? 1
                                                                                     : 0;
      const std::string field = column < fields.size() ? fields[column] : "";
      units[axis] = unit_in(is_barred(line) && field == "null" ? "" : field);
    }
    const bool is_clear = aligned && units[0].unknown.empty() && units[1].unknown.empty();
    if (!is_clear && line.is_comment) return;
    const bool in_degrees =
        std::ranges::all_of(fields, [](const std::string& field) { return unit_in(field).radians == degree; });
    if (!is_clear && !in_degrees && !wishes_.has_units)
      refuse(line, "it is neither a row nor one of units for these titles; give --units, or remove it");
    for (std::size_t axis = 0; axis < 2 && is_clear; ++axis) take_unit(axis, units[axis], line);
    understood_.push_back(&line);
  }

  // As in ECSV's "# - {name: ra, unit: rad}".
  void take_described_unit(const Line& line) {
    const auto value_of = [&](std::string_view key) {
      const std::size_t at = line.text.find(key);
      return at == std::string::npos
                 ? ""
                 : line.text.substr(at + key.size(), line.text.find_first_of(",}", at) - at - key.size());
    };
    if (!line.is_comment || value_of("{name:").empty()) return;
    for (const std::size_t axis : {0, 1}) {
      if (read_title(value_of("{name:")).bare == names_[axis]) take_unit(axis, unit_in(value_of("unit:")), line);
    }
    understood_.push_back(&line);
  }

  // Degrees are taken for granted only if nothing speaks against them.
  void refuse_stray_unit(const Line& line) const {
    if (wishes_.has_units || &line == titles_ || std::ranges::count(understood_, &line) > 0 ||
        std::ranges::count(layout_.units, 0) == 0)
      return;
    const Fields words = words_in(line.text);
    const bool of_positions =
        unit_in(line.text).unknown.empty() || std::ranges::any_of(words, [](const std::string& word) {
          const std::string name = read_title(word).name;
          return likelihood(name, 0) + likelihood(name, 1) > 0 || word.starts_with("coord") ||
                 word.starts_with("unit") || word.starts_with("position") || word == "ascension";
        });
    const Fields first = split_fields(row_.text, layout_.separator);
    const std::optional<Angle> ascension =
        parse_angle(layout_.columns[0] < first.size() ? first[layout_.columns[0]] : "");
    for (const std::string& word : words) {
      const Title title = read_title(word);
      const double size =
          likelihood(title.name, 0) + likelihood(title.name, 1) > 0 ? title.unit.radians : unit_in(word).radians;
      const bool is_usual = size == 0 || size == degree || (size == hour && ascension && ascension->sexagesimal) ||
                            std::ranges::count(layout_.units, size) > 0;
      if (!is_usual && (size == 1 || of_positions))
        refuse(line, fmt::format("\"{}\" may be the unit of the positions; give --units", word));
    }
  }

  std::span<const Line> heading_;
  const Line& row_;
  const Wishes& wishes_;
  Layout layout_;
  const Line* titles_ = nullptr;
  char title_separator_ = ' ';
  std::array<std::string, 2> names_;
  std::vector<const Line*> understood_;
};

}  // namespace

Fields Layout::split(std::string_view row) const {
  Fields fields;
  for (std::size_t i = 0; i + 1 < bars.size() && bars[i] < row.size(); ++i) {
    const Fields words =
        split_fields(row.substr(bars[i], i + 2 < bars.size() ? bars[i + 1] - bars[i] : row.size()), '|');
    fields.push_back(words.empty() ? "" : words[0]);
  }
  if (bars.empty()) fields = split_fields(row.substr(separator == '|' && row.starts_with('|') ? 1 : 0), separator);
  for (const std::size_t at : columns) {
    if (!in_parts || at + 2 >= fields.size()) continue;
    fields[at] += ":" + fields[at + 1] + ":" + fields[at + 2];
    if (at > 0 && fields[at - 1] == "-") fields[at].insert(0, "-");
  }
  return fields;
}

bool is_decoration(std::string_view text) {
  const Fields words = words_in(text);
  const bool has_run = text.find("---") != std::string::npos || text.find("===") != std::string::npos;
  return (has_run && text.find_first_not_of("-=+|: \t") == std::string::npos) || text == "[EOD]" ||
         text.starts_with("```") || (text.starts_with('(') && words.size() > 1 && words[1] == "rows");
}

void refuse_line(const std::string& file, const Line& line, std::string_view cause) {
  std::string shown = line.text.substr(0, 200);
  std::ranges::replace_if(
      shown, [](unsigned char c) { return c < ' ' && c != '\t'; }, '?');
  files::refuse("{}, line {}: {}\n  {}{}", file, line.number, cause, line.is_comment ? "#" : "", shown);
}

// A title above the header may have numbers too, but not only numbers. Below the header, one is enough.
std::size_t find_first_row(std::span<const Line> lines, const Wishes& wishes) {
  const auto is_header = [&](const Line& line) { return !line.is_comment && has_titles(line, wishes); };
  const auto angles_in = [](const Line& line) {
    return line.is_comment ? 0 : std::ranges::count_if(fields_of(line), is_angle);
  };
  const auto is_all_angles = [&](const Line& line) {
    return angles_in(line) > 1 && angles_in(line) == std::ssize(fields_of(line));
  };
  const auto sure = std::ranges::find_if(lines, is_all_angles);
  const auto header = std::find_if(lines.begin(), sure, is_header);
  const auto row = std::find_if(header != sure ? header + 1 : lines.begin(), sure, [&](const Line& line) {
    const bool is_count = fields_of(line).size() == 1 && line.text.find_first_of(",;") == std::string::npos;
    return angles_in(line) > (header != sure && !is_count ? 0 : 1) && !is_header(line);
  });
  return static_cast<std::size_t>(row - lines.begin());
}

Layout read_heading(std::span<const Line> heading, const Line& first_row, const Wishes& wishes) {
  return HeadingReader(heading, first_row, wishes).read();
}

}  // namespace tpacf
