#include "md/xyz.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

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

struct Columns {
  std::size_t element = 0;
  std::size_t position = 1;
  std::optional<std::size_t> velocity;
};

class Reader {
 public:
  Reader(std::istream& text, const std::string& name) : text_(text), name_(name) {}

  Atoms last_frame() {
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
    return std::move(*atoms);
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
  Columns columns_of(std::string_view comment) const {
    const std::string_view key = "Properties=";
    const std::size_t at = comment.find(key);
    const Words value = words_of(at == std::string_view::npos ? "" : comment.substr(at + key.size()), " \t\r\"");
    if (value.empty()) return {};
    const Words parts = words_of(value[0], ":");
    Columns columns;
    for (std::size_t i = 0, column = 0; i < parts.size(); i += 3) {
      const auto width = i + 2 < parts.size() ? parse<std::uint16_t>(parts[i + 2]) : std::nullopt;
      if (!width) refuse("Properties must list NAME:TYPE:COLUMNS");
      if (parts[i] == "species") columns.element = column;
      if (parts[i] == "pos") columns.position = column;
      // Every mass is 1.
      if (parts[i] == "velo" || parts[i] == "vel" || parts[i] == "velocities" || parts[i] == "momenta")
        columns.velocity = column;
      column += *width;
    }
    return columns;
  }

  Vector vector_at(const Words& words, std::size_t first) const {
    Vector vector{};
    for (std::size_t d = 0; d < 3; ++d) {
      std::string word = words[first + d];
      std::ranges::replace_if(
          word, [](char c) { return c == 'D' || c == 'd'; }, 'e');
      const auto value = parse<double>(word);
      if (!value) refuse(fmt::format("\"{:.40}\" is not a number such as -1.25 or 3e-2", words[first + d]));
      vector[d] = *value;
    }
    return vector;
  }

  Atoms frame(std::uint64_t count) {
    const Columns columns = columns_of(next_line().value_or(""));
    const std::size_t needed = std::max({columns.element + 1, columns.position + 3, columns.velocity.value_or(0) + 3});
    Atoms atoms;
    while (atoms.positions.size() < count) {
      const std::optional<Words> words = next_words();
      if (!words)
        refuse(fmt::format("the file ends after {} of {} atoms; the second line must be a comment",
                           atoms.positions.size(), count));
      if (words->size() < needed)
        refuse(fmt::format("expected {} columns with blanks between, as in: He 0.0 1.5 -2.0", needed));
      atoms.elements.push_back((*words)[columns.element]);
      atoms.positions.push_back(vector_at(*words, columns.position));
      atoms.velocities.push_back(columns.velocity ? vector_at(*words, *columns.velocity) : Vector{});
    }
    return atoms;
  }

  std::istream& text_;
  const std::string& name_;
  std::vector<char> line_ = std::vector<char>(most_line_bytes);
  std::uint64_t number_ = 0;
};

}  // namespace

Atoms read_xyz(std::istream& text, const std::string& name) { return Reader(text, name).last_frame(); }

void write_xyz(std::FILE* file, const Atoms& atoms) {
  fmt::print(file, "{}\nProperties=species:S:1:pos:R:3:velo:R:3\n", atoms.positions.size());
  for (std::size_t i = 0; i < atoms.positions.size(); ++i) {
    const auto& [x, y, z] = atoms.positions[i];
    const auto& [u, v, w] = atoms.velocities[i];
    fmt::print(file, "{} {} {} {} {} {} {}\n", atoms.elements[i], x, y, z, u, v, w);
  }
}

}  // namespace md
