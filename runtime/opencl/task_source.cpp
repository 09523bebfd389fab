#include "opencl/task_source.hpp"

#include <algorithm>
#include <map>

#include "embedded/task_loop_cl.hpp"
#include "model/error.hpp"
#include "model/text.hpp"
#include "opencl/heads.hpp"
#include "opencl/source.hpp"

namespace clsel {
namespace {

struct Declaration {
  std::string type;
  std::string name;
};

// The type is empty unless the text ends in a name.
Declaration parse_declaration(std::string_view text) {
  const auto length = static_cast<std::size_t>(std::find_if_not(text.rbegin(), text.rend(), in_name) - text.rbegin());
  if (length == 0) return {};
  return {std::string(trim(text.substr(0, text.size() - length))), std::string(text.substr(text.size() - length))};
}

std::vector<Declaration> parameters_of(const KernelSource& function) {
  const std::string text = blank_comments(function.source);
  const std::vector<Head> heads = find_heads(text, function.name).found;
  const auto head = std::ranges::find_if(heads, [&](const Head& found) { return text[found.after] == '{'; });
  std::vector<Declaration> parameters;
  if (head == heads.end()) return parameters;
  for (const std::string& part : split(text.substr(head->open + 1, head->close - head->open - 1), ','))
    parameters.push_back(parse_declaration(part));
  return parameters;
}

std::string without_word(std::string text, std::string_view word) {
  if (const std::size_t at = find_word(text, word, 0); at != std::string::npos) text.erase(at, word.size());
  return text;
}

}  // namespace

TaskKernel with_task_loop(KernelSource function) {
  const std::vector<Declaration> parameters = parameters_of(function);
  if (parameters.size() < 2 || std::ranges::count(parameters, "", &Declaration::type) > 0 ||
      (parameters[0].type + parameters[1].type).find('*') != std::string::npos) {
    reject("the source must spell out a function `void {}(ulong index, Record record, ...)`", function.name);
  }
  std::map<std::string, std::string> words{{"RECORD", without_word(parameters[1].type, "const")},
                                           {"RECORD_BYTES", std::to_string(function.tasks.record_bytes)},
                                           {"KERNEL", function.name + "_queue"},
                                           {"FUNCTION", function.name}};
  for (auto parameter = parameters.begin() + 2; parameter != parameters.end(); ++parameter) {
    words["PARAMETERS"] += fmt::format("{} {}, ", parameter->type, parameter->name);
    words["NAMES"] += ", " + parameter->name;
  }
  function.source += "\n" + line_marker(1, "clsel's task loop");
  const std::string_view loop = embedded::task_loop_cl;
  for (std::size_t at = 0, part = 0; at < loop.size(); ++part) {
    const std::string piece(loop.substr(at, loop.find('@', at) - at));
    function.source += part % 2 == 0 ? piece : words[piece];
    at += piece.size() + 1;
  }
  function.name = words["KERNEL"];
  return {std::move(function), parameters.size() - 2};
}

}  // namespace clsel
