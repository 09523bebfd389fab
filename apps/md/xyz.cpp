#include "md/xyz.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <charconv>
#include <cmath>
#include <optional>
#include <utility>

#include "files/io.hpp"

namespace md {
namespace {

constexpr std::size_t most_line_bytes = 1 << 20;

using Words = std::vector<std::string>;

Words words_of(std::string_view line, std::string_view blanks = " \t\r") {
  Words words;
  for (std::size_t at = line.find_first_not_of(blanks); at != std::string_view::npos;) {
    const std::size_t end = line.find_first_of(blanks, at);
    words.emplace_back(line.substr(at, end - at));
    at = line.find_first_not_of(blanks, end);
  }
  return words;
}

template <class Number>
std::optional<Number> parse(std::string_view word) {
  if (word.starts_with('+')) word.remove_prefix(1);
  Number value{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  return error == std::errc{} && end == word.data() + word.size() && std::isfinite(value) ? std::optional(value)
                                                                                          : std::nullopt;
}

using Triple = std::array<std::size_t, 3>;

struct Columns {
  std::optional<std::size_t> element = 0;
  Triple position{1, 2, 3};
  std::optional<Triple> velocity;
  bool holds_momenta = false;
  std::optional<std::size_t> mass;
  std::size_t count = 4;  ///< That a row needs.
  Words unused;
};

struct Title {
  std::string name;
  std::size_t width = 1;
};

// One title of three columns that has one of the `names`, or three titles of a prefix and x, y and z.
std::optional<Triple> take_triple(std::vector<Title>& titles, const Words& names, const Words& prefixes) {
  const auto take = [&](const std::string& name, std::size_t width) -> std::optional<std::size_t> {
    std::size_t column = 0;
    for (Title& title : titles) {
      if (title.name == name && title.width == width) return title.name.clear(), column;
      column += title.width;
    }
    return std::nullopt;
  };
  for (const std::string& name : names) {
    if (const auto first = take(name, 3)) return Triple{*first, *first + 1, *first + 2};
  }
  for (const std::string& prefix : prefixes) {
    const std::vector<Title> before = titles;
    const std::array found{take(prefix + "x", 1), take(prefix + "y", 1), take(prefix + "z", 1)};
    if (found[0] && found[1] && found[2])
      return Triple{found[0].value_or(0), found[1].value_or(0), found[2].value_or(0)};
    titles = before;
  }
  return std::nullopt;
}

Columns columns_by(std::vector<Title> titles) {
  Columns columns;
  for (Title& title : titles) {
    if (title.name == "xu" || title.name == "yu" || title.name == "zu") title.name.pop_back();
    if (title.name == "element" || title.name == "type" || title.name == "symbol" || title.name == "atom")
      title.name = "species";
  }
  columns.position = take_triple(titles, {"pos", "position", "positions"}, {""}).value_or(columns.position);
  if (!titles.empty() && std::ranges::count(titles, "species", &Title::name) == 0 && titles[0].name.empty())
    columns.element.reset();
  columns.velocity = take_triple(titles, {"velo", "vel", "velocity", "velocities", "v"}, {"v", "v_", "vel", "vel_"});
  if (!columns.velocity) {
    columns.velocity = take_triple(titles, {"momenta", "momentum"}, {"p", "p_"});
    columns.holds_momenta = columns.velocity.has_value();
  }
  std::size_t column = 0;
  bool has_species = false;
  for (const auto& [name, width] : titles) {
    const bool is_mass = (name == "mass" || name == "masses") && columns.holds_momenta;
    if (name == "species" && !std::exchange(has_species, true)) columns.element = column;
    if (is_mass) columns.mass = column;
    if (!name.empty() && name != "species" && !is_mass && column != columns.element) columns.unused.push_back(name);
    column += width;
  }
  columns.count =
      1 + std::max({columns.element.value_or(0), columns.mass.value_or(0), std::ranges::max(columns.position),
                    std::ranges::max(columns.velocity.value_or(Triple{}))});
  return columns;
}

class Reader {
 public:
  Reader(std::istream& text, const std::string& name) : text_(text), name_(name) {}

  Frame last_frame() {
    std::optional<Atoms> atoms;
    while (const std::optional<Words> head = next_words()) {
      const auto count = head->size() == 1 ? parse<std::uint64_t>(head->front()) : std::nullopt;
      if (!count && atoms)
        refuse(fmt::format("there are more lines than the {} atoms announced", atoms->positions.size()));
      if (!count) refuse("an XYZ file starts with the number of atoms");
      if (*count == 0 || *count > most_atoms)
        refuse(fmt::format("a frame has 1 to {} atoms, not {}", most_atoms, *count));
      atoms = frame(*count);
    }
    if (!atoms) files::refuse("{} is empty", name_);
    return {std::move(*atoms), remark_};
  }

 private:
  [[noreturn]] void refuse(const std::string& cause) const { files::refuse("{}, line {}: {}", name_, number_, cause); }

  std::optional<std::string_view> next_line() {
    if (text_.peek() == EOF) return std::nullopt;
    ++number_;
    if (!text_.getline(line_.data(), most_line_bytes)) refuse("the line is over 1 MiB");
    std::string_view line(line_.data(), static_cast<std::size_t>(text_.gcount()) - (text_.eof() ? 0 : 1));
    if (line.find('\0') != std::string_view::npos) refuse("this is not UTF-8 text; save it as such");
    if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
    return line;
  }

  // Of the next line that has any.
  std::optional<Words> next_words() {
    while (const auto line = next_line()) {
      if (Words words = words_of(*line); !words.empty()) return words;
    }
    return std::nullopt;
  }

  // Extended XYZ lists its columns as in Properties=species:S:1:pos:R:3.
  std::vector<Title> properties_in(const std::string& comment) const {
    const std::string_view key = "properties";
    for (std::size_t at = comment.find(key); at != std::string::npos; at = comment.find(key, at + 1)) {
      const std::size_t sign = comment.find_first_not_of(" \t", at + key.size());
      if (sign == std::string::npos || comment[sign] != '=') continue;
      const Words value = words_of(std::string_view(comment).substr(sign + 1), " \t\r\"'");
      const Words parts = words_of(value.empty() ? "" : value[0], ":");
      std::vector<Title> titles;
      for (std::size_t i = 0; i < parts.size(); i += 3) {
        const auto width = i + 2 < parts.size() ? parse<std::uint16_t>(parts[i + 2]) : std::nullopt;
        if (!width) refuse("Properties must list NAME:TYPE:COLUMNS");
        titles.push_back({parts[i], *width});
      }
      return titles;
    }
    return {};
  }

  // A plain comment may name all columns, or those from x on. Else those of a row of seven are taken for velocities.
  Columns plain_columns(std::string comment, const Words& row) const {
    for (std::size_t at = 0; (at = comment.find_first_of("([", at)) != std::string::npos;) {
      const std::size_t end = comment.find_first_of(" ,)]", at);
      end != std::string::npos && (comment[end] == ')' || comment[end] == ']') ? void(comment.erase(at, end + 1 - at))
                                                                               : void(++at);
    }
    const Words words = words_of(comment, " \t\r,;:#()[]");
    const auto find_run = [&](const Words& run) {
      return std::search(words.begin(), words.end(), run.begin(), run.end());
    };
    auto first = find_run({"x", "y", "z"});
    if (first == words.end()) first = find_run({"xu", "yu", "zu"});
    const bool named = first != words.end();
    std::vector<Title> titles{{"species"}};
    if (named && (words.size() == row.size() || words.end() - first == std::ssize(row))) {
      titles.clear();
      first = words.end() - std::ssize(row);
    }
    for (; first != words.end() && titles.size() < row.size(); ++first) titles.push_back({*first});
    if (!named) titles.push_back({"pos", 3});
    const bool hints_at_forces =
        comment.find("force") != std::string::npos || comment.find("grad") != std::string::npos;
    if (!named && row.size() == 7 && !hints_at_forces) titles.push_back({"velo", 3});
    if (titles[0].name == "species" && parse<double>(row[0]) && !parse<std::uint64_t>(row[0]))
      refuse("a row starts with the element; or name the columns in the comment, as in: x y z vx vy vz");
    std::size_t count = 0;
    for (const Title& title : titles) count += title.width;
    if (count < row.size()) titles.push_back({fmt::format("from {} on", count + 1), row.size() - count});
    return columns_by(titles);
  }

  double number_at(const Words& words, std::size_t column) const {
    std::string word = words[column];
    std::ranges::replace_if(
        word, [](char c) { return c == 'D' || c == 'd'; }, 'e');
    const auto value = parse<double>(word);
    if (!value) refuse(fmt::format("\"{:.40}\" is not a number such as -1.25 or 3e-2", words[column]));
    return *value;
  }

  Vector vector_at(const Words& words, const Triple& columns, double divisor = 1) const {
    return {number_at(words, columns[0]) / divisor, number_at(words, columns[1]) / divisor,
            number_at(words, columns[2]) / divisor};
  }

  Atoms frame(std::uint64_t count) {
    const std::string comment = boost::algorithm::to_lower_copy(std::string(next_line().value_or("")));
    const std::vector<Title> properties = properties_in(comment);
    Columns columns = columns_by(properties);
    Atoms atoms;
    while (atoms.positions.size() < count) {
      const std::optional<Words> words = next_words();
      if (!words)
        refuse(fmt::format("the file ends after {} of {} atoms; the second line must be a comment",
                           atoms.positions.size(), count));
      if (properties.empty() && atoms.positions.empty()) columns = plain_columns(comment, *words);
      if (words->size() < columns.count)
        refuse(fmt::format("expected {} columns with blanks between, as in: He 0.0 1.5 -2.0", columns.count));
      const double mass = columns.mass ? number_at(*words, *columns.mass) : 1;
      if (mass <= 0) refuse(fmt::format("the mass is {}", mass));
      atoms.elements.push_back(columns.element ? (*words)[*columns.element] : "X");
      atoms.positions.push_back(vector_at(*words, columns.position));
      atoms.velocities.push_back(columns.velocity ? vector_at(*words, *columns.velocity, mass) : Vector{});
    }
    remark_.clear();
    if (properties.empty() && columns.velocity && comment.find("vx") == std::string::npos)
      remark_ = "columns 5 to 7 are taken for velocities";
    if (!columns.unused.empty()) {
      remark_ = fmt::format("columns {:.200} are left out{}", fmt::format("{}", fmt::join(columns.unused, ", ")),
                            columns.velocity ? "" : ", and the atoms start at rest");
    }
    return atoms;
  }

  std::string remark_;
  std::istream& text_;
  const std::string& name_;
  std::vector<char> line_ = std::vector<char>(most_line_bytes);
  std::uint64_t number_ = 0;
};

}  // namespace

Frame read_xyz(std::istream& text, const std::string& name) { return Reader(text, name).last_frame(); }

void write_xyz(std::FILE* file, const Atoms& atoms) {
  fmt::print(file, "{}\nProperties=species:S:1:pos:R:3:velo:R:3\n", atoms.positions.size());
  for (std::size_t i = 0; i < atoms.positions.size(); ++i) {
    const auto& [x, y, z] = atoms.positions[i];
    const auto& [u, v, w] = atoms.velocities[i];
    fmt::print(file, "{} {} {} {} {} {} {}\n", atoms.elements[i], x, y, z, u, v, w);
  }
}

}  // namespace md
