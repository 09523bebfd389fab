#include "tpacf/catalogue.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "files/io.hpp"
#include "tpacf/fields.hpp"

namespace tpacf {
namespace {

// A row that starts with one must not pass for a comment.
bool is_spreadsheet_error(std::string_view text) {
  constexpr std::array errors{"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"};
  return std::ranges::any_of(errors, [&](const char* error) { return text.starts_with(error); });
}

constexpr std::size_t most_line_bytes = 1 << 20;
constexpr std::size_t most_rows = 1U << 30U;
constexpr double degree = std::numbers::pi / 180;

using Names = std::vector<std::string_view>;
const std::array<Names, 2> usual_names{
    Names{"ra", "raj2000", "raicrs", "rightascension", "alpha", "alphaj2000", "alphawinj2000", "radeg", "racoord",
          "coordra"},
    Names{"dec", "de", "decl", "decj2000", "dej2000", "deicrs", "decicrs", "declination", "delta", "deltaj2000",
          "deltawinj2000", "decdeg", "dedeg", "coorddec"}};

// A title such as "RA_ICRS (deg)" as "raicrs" and "deg".
std::pair<std::string, std::string> name_and_unit(std::string_view title) {
  const std::size_t bracket = std::min(title.find_first_of("(["), title.size());
  std::pair parts(plain_word(title.substr(0, bracket)), plain_word(title.substr(bracket)));
  for (const std::string_view unit : {"rad", "arcmin", "hours"}) {
    if (parts.second.empty() && parts.first.ends_with(unit))
      parts = {parts.first.substr(0, parts.first.size() - unit.size()), std::string(unit)};
  }
  return parts;
}

// Radians for each unit, or 0 for a word that is none.
double size_of_unit(std::string_view unit) {
  if (unit == "deg" || unit == "degree" || unit == "degrees") return degree;
  if (unit == "rad" || unit == "radian" || unit == "radians") return 1;
  if (unit == "h" || unit == "hr" || unit == "hour" || unit == "hours" || unit == "hourangle") return 15 * degree;
  return unit == "arcmin" ? degree / 60 : 0;
}

class Reader {
 public:
  Reader(const std::string& name, const CatalogueFormat& format)
      : name_(name), given_unit_(size_of_unit(format.units)) {
    if (!format.units.empty() && format.units != "deg" && format.units != "rad" && format.units != "arcmin") {
      files::refuse("--units takes deg, rad or arcmin, not \"{}\"", format.units);
    }
    if (format.columns.empty()) return;
    wanted_ = split_fields(format.columns, ',');
    if (wanted_.size() != 2)
      files::refuse("--columns takes two names or numbers, as in 2,3, not \"{}\"", format.columns);
  }

  void take(std::string_view line) {
    ++line_;
    if (line.starts_with("\xef\xbb\xbf")) line.remove_prefix(3);
    if (line.find('\0') != std::string_view::npos)
      refuse("this is not plain text; save the table as UTF-8 text or CSV");
    const std::size_t start = line.find_first_not_of(" \t,;");
    if (start == std::string_view::npos || line.starts_with("sep=")) return;
    if (std::string_view("#%\\").find(line[start]) != std::string_view::npos &&
        !is_spreadsheet_error(line.substr(start))) {
      if (rows_.empty() && !titled_) take_comment(line.substr(start + 1));
      return;
    }
    // An IPAC table has bars between its titles only.
    const bool barred = line[start] == '|';
    if (rows_.empty()) separator_ = barred ? '|' : separator_of(line);
    const Fields fields = split_fields(line.substr(barred ? start + 1 : 0), separator_);
    if (!rows_.empty() || !take_heading(fields, line)) take_row(fields);
  }

  std::vector<Direction> finish() {
    if (rows_.empty()) files::refuse("{} has no positions", name_);
    if (announced_ && *announced_ != static_cast<double>(rows_.size())) {
      files::refuse("{} announces {} positions, but has {}", name_, *announced_, rows_.size());
    }
    return std::move(rows_);
  }

 private:
  [[noreturn]] void refuse(std::string_view cause) const { files::refuse("{}, line {}: {}", name_, line_, cause); }

  std::optional<std::size_t> find_column(const Fields& titles, std::size_t axis) const {
    const std::string wanted = wanted_.empty() ? "" : plain_word(wanted_[axis]);
    const Names given{wanted};
    for (const std::string_view name : wanted.empty() ? usual_names[axis] : given) {
      const auto found = std::ranges::find_if(titles, [&](const std::string& title) {
        return name_and_unit(title).first == name || plain_word(title) == name;
      });
      if (found != titles.end()) return found - titles.begin();
    }
    return std::nullopt;
  }

  bool take_titles(const Fields& titles) {
    const auto first = find_column(titles, 0);
    const auto second = find_column(titles, 1);
    if (!first || !second) return false;
    columns_ = {*first, *second};
    width_ = titles.size();
    for (const std::size_t axis : {0, 1}) units_[axis] = size_of_unit(name_and_unit(titles[columns_[axis]]).second);
    return true;
  }

  // The titles may be in a comment, or in one for each column as SExtractor writes them.
  void take_comment(std::string_view text) {
    const Fields fields = split_fields(text, separator_of(text));
    const auto number = fields.size() > 1 ? parse_number(fields[0], false) : std::nullopt;
    if (number && *number >= static_cast<double>(listed_.size() + 1) && *number < 1e4) {
      listed_.resize(static_cast<std::size_t>(*number));
      listed_.back() = fields[1];
      if (take_titles(listed_)) width_ = 0;
    } else if (take_titles(fields)) {
      commented_ = true;
    }
  }

  // Titles, their units and types, a rule, or the number of rows.
  bool take_heading(const Fields& fields, std::string_view line) {
    const auto numeric = [&](const std::string& field) { return parse_angle(field, separator_ != ',').has_value(); };
    if (fields.size() == 1 && numeric(fields[0]) && !announced_)
      return (announced_ = parse_number(fields[0], false)).has_value();
    if (!titled_ && take_titles(fields)) {
      commented_ = false;
      return titled_ = true;
    }
    if (std::ranges::any_of(fields, numeric)) return false;
    if (!titled_ && line.find_first_not_of("-=+| \t") != std::string_view::npos) untitled_heading_ = true;
    for (std::size_t axis = 0; axis < 2 && titled_ && fields.size() == width_; ++axis) {
      if (const double size = size_of_unit(plain_word(fields[columns_[axis]])); size > 0) units_[axis] = size;
    }
    return true;
  }

  void settle_columns(const Fields& fields) {
    // A comment that only mentions the names does not fit the rows.
    if (commented_ && width_ != fields.size()) columns_ = {};
    if (columns_[0] != columns_[1]) {
      if (width_ == 0) width_ = fields.size();
      return;
    }
    width_ = fields.size();
    if (wanted_.empty() && (fields.size() != 2 || untitled_heading_)) {
      refuse(fmt::format("no title says which of the {} columns are right ascension and declination; give --columns",
                         fields.size()));
    }
    for (const std::size_t axis : {0, 1}) {
      const double number =
          wanted_.empty() ? static_cast<double>(axis + 1) : parse_number(wanted_[axis], false).value_or(0);
      if (number < 1 || number > static_cast<double>(fields.size()))
        refuse(fmt::format("there is no column \"{}\"", wanted_[axis]));
      columns_[axis] = static_cast<std::size_t>(number) - 1;
    }
  }

  double angle_in(const Fields& fields, std::size_t axis) const {
    const std::string_view what = axis == 0 ? "right ascension" : "declination";
    const std::string& field = fields[columns_[axis]];
    const std::optional<Angle> angle = parse_angle(field, separator_ != ',' || field.find('.') == std::string::npos);
    if (!angle)
      refuse(fmt::format("the {} is {}", what, field.empty() ? "missing" : "\"" + field + "\", which is no angle"));
    const double unit = angle->sexagesimal ? (axis == 0 && !angle->in_degrees ? 15 * degree : degree)
                        : given_unit_ > 0  ? given_unit_
                        : units_[axis] > 0 ? units_[axis]
                                           : degree;
    if (std::abs(angle->value * unit) > (axis == 0 ? 360 : 90) * degree * (1 + 1e-6)) {
      refuse(
          fmt::format("the {} {} is beyond {} degrees; see --units and --columns", what, field, axis == 0 ? 360 : 90));
    }
    return angle->value * unit;
  }

  void take_row(const Fields& fields) {
    if (rows_.empty()) settle_columns(fields);
    // With spaces between them, a missing field would shift the others.
    if ((fields.size() != width_ && (separator_ == ' ' || fields.size() > width_)) ||
        fields.size() <= std::ranges::max(columns_)) {
      refuse(fmt::format("it has {} fields instead of {}", fields.size(), width_));
    }
    if (rows_.size() == most_rows) refuse("a catalogue has at most 2^30 positions");
    rows_.push_back({angle_in(fields, 0), angle_in(fields, 1)});
  }

  const std::string& name_;
  double given_unit_;
  Fields wanted_;
  std::size_t line_ = 0;
  char separator_ = ' ';
  bool titled_ = false;
  bool commented_ = false;
  bool untitled_heading_ = false;
  Fields listed_;
  std::size_t width_ = 0;
  std::array<std::size_t, 2> columns_{};
  std::array<double, 2> units_{};
  std::optional<double> announced_;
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
