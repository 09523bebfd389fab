#include "command/json_file.hpp"

#include "files/io.hpp"
#include "model/error.hpp"

namespace clsel::command {

Json read_json(const std::filesystem::path& path) {
  const std::string text = files::read_text(path);
  if (text.find('\0') != std::string::npos) reject("{} is not UTF-8 text; save it as such", path.string());
  if (trim(text).empty()) reject("{} is empty", path.string());
  try {
    return parse_json(text);
  } catch (const std::exception& error) {
    reject("{}: {}", path.string(), plain_message(error));
  }
}

std::string plain_message(const std::exception& error) {
  const std::string text = error.what();
  return text.starts_with("[json.") ? text.substr(text.find("] ") + 2) : text;
}

}  // namespace clsel::command
