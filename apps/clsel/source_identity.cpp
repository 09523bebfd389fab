#include "command/source_identity.hpp"

#include <algorithm>
#include <fstream>
#include <iomanip>
#include <optional>
#include <sstream>
#include <utility>

#include "model/error.hpp"
#include "model/text.hpp"

namespace clsel::command {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_source_bytes = 64 << 20;

// Where the comment or the literal that starts at `i` ends; `i` if none starts there.
std::size_t skip_token(std::string_view text, std::size_t i) {
  if (text.substr(i, 2) == "/*") return std::min(text.find("*/", i + 2), text.size() - 2) + 2;
  const bool comment = text.substr(i, 2) == "//";
  if (!comment && text[i] != '"' && text[i] != '\'') return i;
  std::size_t end = i + 1;
  for (; end < text.size() && text[end] != '\n'; ++end) {
    if (!comment && text[end] == text[i]) return end + 1;
    if (text[end] == '\\' && text.substr(end + 1, 2) == "\r\n") {
      end += 2;
    } else if (text[end] == '\\' && (!comment || text.substr(end + 1, 1) == "\n")) {
      ++end;
    }
  }
  return std::min(end, text.size());
}

std::string blank_comments(std::string_view text) {
  std::string result(text);
  for (std::size_t i = 0; i < text.size();) {
    const std::size_t end = std::max(skip_token(text, i), i + 1);
    for (std::size_t j = i; j < end && text[i] == '/' && end > i + 1; ++j) {
      if (text[j] != '\n') result[j] = ' ';
    }
    i = end;
  }
  return result;
}

// What follows "# name" on a line that is that directive.
std::optional<std::string_view> directive(std::string_view line, std::string_view name) {
  line = trim(line);
  if (!line.starts_with('#') || !trim(line.substr(1)).starts_with(name)) return std::nullopt;
  return trim(trim(line.substr(1)).substr(name.size()));
}

class Includer {
 public:
  std::vector<fs::path> folders;
  std::string result;
  bool left_some = false;

  void append(std::string_view text, const std::string& label, const fs::path& folder) {
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    const std::string code = blank_comments(text);
    bool once = false;
    for (std::size_t begin = 0; begin < text.size();) {
      const std::size_t size = std::min(text.find('\n', begin), text.size()) - begin;
      const std::string_view line = std::string_view(code).substr(begin, size);
      const auto operand = directive(line, "include");
      const auto file = operand ? find(*operand, folder) : std::nullopt;
      const bool is_once = !open_.empty() && directive(line, "pragma") == "once" && !std::exchange(once, true);
      if (file || is_once) {
        // Comments may start or end on this line, so everything around the directive stays.
        const std::size_t first = line.find('#');
        const std::size_t last = line.find_last_not_of(" \t\r") + 1;
        result.append(text.substr(begin, first)).append("\n");
        if (file) include(*file);
        result.append(text.substr(begin + last, size - last));
      } else {
        left_some = left_some || operand.has_value();
        result += text.substr(begin, size);
      }
      result += '\n';
      begin += size + 1;
    }
    if (once) result += "#endif\n";
    if (result.size() > most_source_bytes) reject("{} is over 64 MiB with its includes", label);
  }

 private:
  std::optional<fs::path> find(std::string_view operand, const fs::path& beside) const {
    if (operand.size() < 3 || (operand.front() != '"' && operand.front() != '<')) return std::nullopt;
    const std::string_view name = operand.substr(1, operand.size() - 2);
    std::vector<fs::path> places = folders;
    places.insert(operand.front() == '"' ? places.begin() : places.end(), beside);
    for (const fs::path& place : places) {
      std::error_code ignored;
      if (fs::is_regular_file(place / name, ignored)) return fs::canonical(place / name);
    }
    return std::nullopt;
  }

  void include(const fs::path& file) {
    // Headers that include each other have guards, which make the inner copy empty.
    if (std::ranges::count(open_, file) > 0) return;
    std::ifstream stream(file, std::ios::binary);
    if (!stream) reject("cannot read the included file {}", file.string());
    if (fs::file_size(file) > most_source_bytes) reject("the included file {} is over 64 MiB", file.string());
    std::ostringstream text;
    text << stream.rdbuf();
    open_.push_back(file);
    append(text.str(), file.filename(), file.parent_path());
    open_.pop_back();
  }

  std::vector<fs::path> open_;
};

}  // namespace

std::vector<std::string> source_identity(const KernelSource& kernel) {
  const fs::path source_folder = kernel.includes.source_folder;
  const fs::path base_folder = kernel.includes.base_folder;
  Includer includer;
  std::vector<std::string> options;
  std::istringstream words(kernel.options);
  for (std::string word; words >> std::ws && !words.eof();) {
    const auto start = static_cast<std::size_t>(words.tellg());
    if (kernel.options.compare(start, 2, "-I") == 0) {
      words.ignore(2) >> std::quoted(word);
      includer.folders.push_back(base_folder / word);
    } else if (words >> word) {
      options.push_back(word);
    }
  }
  includer.append(kernel.source, kernel.label, source_folder);
  if (includer.left_some) {
    includer.folders.push_back(source_folder);
    for (const fs::path& folder : includer.folders) {
      const std::string path = fs::absolute(folder / ".").string();
      if (path.find_first_of(" \t\"") == std::string::npos) options.push_back("-I" + path);
    }
  }
  std::vector<std::string> texts{kernel.name + " " + join(options, " ")};
  for (std::string& line : split(includer.result, '\n')) {
    if (!line.starts_with("#line ")) texts.push_back(std::move(line));
  }
  return texts;
}

}  // namespace clsel::command
