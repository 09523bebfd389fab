#include "tpacf/catalogue.hpp"

#include <algorithm>
#include <cmath>

#include "files/io.hpp"
#include "tpacf/heading.hpp"

namespace tpacf {
namespace {

// A row that starts with one must not pass for a comment.
bool is_spreadsheet_error(std::string_view text) {
  constexpr std::array errors{"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"};
  return std::ranges::any_of(errors, [&](const char* error) { return text.starts_with(error); });
}

constexpr std::size_t most_line_bytes = 1 << 20;
constexpr std::size_t most_rows = 1U << 30U;
// The first row is looked for once so many lines that are no comments have come.
constexpr std::size_t most_lines_above = 100;
constexpr std::size_t most_heading_bytes = 16 << 20;

class Reader {
 public:
  Reader(const std::string& name, const CatalogueFormat& format)
      : wishes_{name, split_fields(format.columns, ','), !format.units.empty(),
                !format.units.empty() && !format.borrowed},
        borrowed_(format.borrowed) {
    const Unit unit = unit_in(format.units);
    if (wishes_.has_units && (unit.radians == 0 || !unit.unknown.empty()))
      files::refuse("--units takes deg, rad, arcmin, arcsec or hours, not \"{}\"", format.units);
    given_units_ = {unit.radians, unit.radians == hour ? degree : unit.radians};
    if (!format.columns.empty() && (wishes_.columns.size() != 2 || wishes_.columns[0] == wishes_.columns[1]))
      files::refuse("--columns takes two names or numbers, as in 2,3, not \"{}\"", format.columns);
  }

  void take(std::string_view text) {
    ++number_;
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    if (text.find('\0') != std::string_view::npos)
      files::refuse("{}, line {}: this is not plain text; save the table as UTF-8 text or CSV", wishes_.file, number_);
    const std::size_t start = text.find_first_not_of(" \t,;\"");
    if (start == std::string_view::npos || text.starts_with("sep=") || is_decoration(text)) return;
    const bool is_comment = std::string_view("#%\\").find(text[start]) != std::string_view::npos &&
                            !is_spreadsheet_error(text.substr(start));
    if (is_comment) text.remove_prefix(std::min(text.find_first_not_of(text[start], start), text.size()));
    if (is_comment && (layout_ || text.find_first_not_of(" \t") == std::string_view::npos)) return;
    Line line{number_, std::string(text), is_comment};
    if (layout_) return take_row(line, *layout_);
    held_.push_back(std::move(line));
    held_bytes_ += sizeof(Line) + text.size();
    if ((!is_comment && ++held_lines_ == most_lines_above) || held_bytes_ > most_heading_bytes) take_held_lines();
  }

  std::vector<Direction> finish() {
    if (!layout_) take_held_lines();
    const std::optional<double> announced = layout_.value_or(Layout{}).announced_rows;
    if (announced && *announced != static_cast<double>(rows_.size()))
      files::refuse("{} announces {} positions, but has {}", wishes_.file, *announced, rows_.size());
    return std::move(rows_);
  }

 private:
  // As pandas gives them to columns that have no names.
  void drop_numbered_titles() {
    if (held_.size() < 2 || held_[1].text.find('.') == std::string::npos) return;
    Fields fields = split_fields(held_[0].text, separator_of(held_[1].text));
    std::erase(fields, "");
    std::size_t count = 0;
    while (count < fields.size() && fields[count] == std::to_string(count)) ++count;
    if (count > 1 && count == fields.size()) held_.erase(held_.begin());
  }

  bool can_be_read_with(const Fields& columns) const {
    const Wishes wishes{wishes_.file, columns, true};
    const std::size_t first = find_first_row(held_, wishes);
    try {
      return first < held_.size() && read_heading(std::span(held_).first(first), held_[first], wishes).width > 0;
    } catch (const clsel::Failure&) {
      return false;
    }
  }

  void take_held_lines() {
    drop_numbered_titles();
    if (borrowed_ && !can_be_read_with(wishes_.columns) && can_be_read_with({})) wishes_.columns.clear();
    const std::size_t first = find_first_row(held_, wishes_);
    if (first == held_.size())
      files::refuse("{} has no positions{}", wishes_.file, held_lines_ < most_lines_above ? "" : " in its first lines");
    const Layout& layout = layout_.emplace(read_heading(std::span(held_).first(first), held_[first], wishes_));
    for (const Line& line : std::span(held_).subspan(first)) {
      if (!line.is_comment) take_row(line, layout);
    }
  }

  double angle_in(const std::string& field, std::size_t axis, double stated_unit, const Line& line) const {
    const std::string_view what = axis == 0 ? "right ascension" : "declination";
    const std::optional<Angle> angle = parse_angle(field);
    if (!angle) {
      refuse_line(
          wishes_.file, line,
          fmt::format("the {} is {}", what, field.empty() ? "missing" : "\"" + field + "\", which is no angle"));
    }
    const bool in_hours = angle->in_hours || (axis == 0 && !angle->in_degrees && stated_unit != degree);
    const double unit = angle->sexagesimal  ? (in_hours ? hour : degree)
                        : stated_unit > 0   ? stated_unit
                        : wishes_.has_units ? given_units_[axis]
                                            : degree;
    if (std::abs(angle->value * unit) > (axis == 0 ? 360 : 90) * degree * (1 + 1e-6)) {
      refuse_line(
          wishes_.file, line,
          fmt::format("the {} {} is beyond {} degrees; see --units and --columns", what, field, axis == 0 ? 360 : 90));
    }
    return angle->value * unit;
  }

  void take_row(const Line& line, const Layout& layout) {
    Fields fields = layout.split(line.text);
    // With blanks between them, a missing field would shift the others.
    if (fields.size() > layout.width || (fields.size() < layout.width && layout.separator == ' '))
      refuse_line(wishes_.file, line, fmt::format("it has {} fields instead of {}", fields.size(), layout.width));
    if (rows_.size() == most_rows) refuse_line(wishes_.file, line, "a catalogue has at most 2^30 positions");
    fields.resize(std::max(layout.width, std::ranges::max(layout.columns) + 1));
    rows_.push_back({angle_in(fields[layout.columns[0]], 0, layout.units[0], line),
                     angle_in(fields[layout.columns[1]], 1, layout.units[1], line)});
  }

  Wishes wishes_;
  bool borrowed_;
  std::array<double, 2> given_units_{};
  std::size_t number_ = 0;
  std::vector<Line> held_;
  std::size_t held_lines_ = 0;
  std::size_t held_bytes_ = 0;
  std::optional<Layout> layout_;
  std::vector<Direction> rows_;
};

}  // namespace

std::vector<Direction> read_catalogue(std::istream& text, const std::string& name, const CatalogueFormat& format) {
  Reader reader(name, format);
  std::string line;
  std::streambuf& bytes = *text.rdbuf();
  for (int c = bytes.sbumpc(); c != EOF; c = bytes.sbumpc()) {
    if (c != '\n' && c != '\r') {
      line += static_cast<char>(c);
      if (line.size() > most_line_bytes) files::refuse("{} has a line of over 1 MiB", name);
      continue;
    }
    if (c == '\r' && bytes.sgetc() == '\n') bytes.sbumpc();
    reader.take(line);
    line.clear();
  }
  reader.take(line);
  return reader.finish();
}

}  // namespace tpacf
