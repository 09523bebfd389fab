#include "lu/hpl_input.hpp"

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <charconv>
#include <cmath>
#include <optional>

#include "files/io.hpp"

namespace lu {
namespace {

constexpr double most_order = INT32_MAX;

struct Line {
  std::size_t number = 0;
  std::string text;
  std::vector<std::string> words;

  [[noreturn]] void refuse(std::string_view problem) const {
    files::refuse("line {}: {}\n  {}", number, problem, text);
  }
};

std::optional<double> number_in(std::string_view word) {
  double value = 0;
  if (word.starts_with('+')) word.remove_prefix(1);
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  return error == std::errc{} && end == word.data() + word.size() && std::isfinite(value) ? std::optional(value)
                                                                                          : std::nullopt;
}

// Those that have more than a comment.
std::vector<Line> lines_of(std::string_view text) {
  std::vector<Line> lines;
  std::vector<std::string> all;
  boost::split(all, boost::replace_all_copy(std::string(text), "\r\n", "\n"), boost::is_any_of("\r\n"));
  for (std::size_t i = 0; i < all.size(); ++i) {
    Line line{i + 1, boost::trim_copy(all[i])};
    // A file's name may have a # in it.
    const std::size_t comment = line.text.find_first_not_of("0123456789.,; \t");
    const bool cuts = comment != std::string::npos && line.text[comment] == '#';
    boost::split(line.words, cuts ? line.text.substr(0, comment) : line.text, boost::is_any_of(" \t,;"));
    std::erase(line.words, "");
    if (!line.words.empty()) lines.push_back(std::move(line));
  }
  return lines;
}

// A line has its values first, and any comment behind them.
class Reader {
 public:
  explicit Reader(std::span<const Line> lines) : lines_(lines) {}

  const Line& next(std::string_view what) {
    if (lines_.empty()) files::refuse("the file ends before {}", what);
    const Line& line = lines_.front();
    lines_ = lines_.subspan(1);
    return line;
  }

  std::vector<std::uint64_t> counts(std::size_t wanted, std::string_view what, double least) {
    const Line& line = next(what);
    const auto given = static_cast<std::size_t>(
        std::ranges::find_if_not(line.words, [](const std::string& word) { return number_in(word).has_value(); }) -
        line.words.begin());
    if (given < wanted)
      line.refuse(
          fmt::format("expected {} for {}", wanted == 1 ? "a number" : fmt::format("{} numbers", wanted), what));
    // HPL ignores further values, but a comma may also stand within a number.
    if (given > wanted && line.text.find(',') < line.text.find_first_not_of("0123456789,; \t"))
      line.refuse(fmt::format("the commas leave {} unclear; write numbers without any, and spaces between them", what));
    std::vector<std::uint64_t> counts;
    for (const std::string& word : std::span(line.words).first(wanted)) {
      const double value = number_in(word).value_or(0);
      if (value < least || value > most_order || word.find('.') != std::string::npos ||
          (word.size() > 1 && word.starts_with('0')))
        line.refuse(fmt::format("{} is not valid for {}; write a whole number from {:g} on", word, what, least));
      counts.push_back(static_cast<std::uint64_t>(value));
    }
    return counts;
  }

  std::vector<std::uint64_t> list(std::string_view what, double least) {
    return counts(counts(1, fmt::format("the number of {}", what), 1)[0], fmt::format("the {}", what), least);
  }

 private:
  std::span<const Line> lines_;
};

}  // namespace

HplInput parse_hpl_input(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) files::refuse("it is not plain text; save it as ASCII or UTF-8");
  const std::vector<Line> lines = lines_of(text);
  // Titles come first, and then the output's name, which is the last line before those with numbers.
  const auto has_number = [](const Line& line) { return number_in(line.words[0]).has_value(); };
  const auto numbers =
      std::ranges::adjacent_find(lines, [&](const Line& a, const Line& b) { return has_number(a) && has_number(b); });
  if (numbers == lines.begin() || numbers == lines.end())
    files::refuse("it is not HPL's input, which has the output file's name and then lines that start with numbers");
  Reader reader({numbers, lines.end()});
  HplInput input{std::prev(numbers)->words[0], static_cast<std::int64_t>(reader.counts(1, "the output device", 0)[0])};
  input.orders = reader.list("problem sizes (Ns)", 0);
  input.blocks = reader.list("block sizes (NBs)", 1);
  reader.counts(1, "the process mapping (PMAP)", 0);
  reader.counts(reader.list("process grids (Ps)", 1).size(), "the process grids (Qs)", 1);
  const Line& line = reader.next("the threshold");
  if (!has_number(line)) line.refuse("expected a number for the threshold");
  input.threshold = number_in(line.words[0]).value_or(0);
  return input;
}

}  // namespace lu
