#include "opencl/task_source.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <map>

#include "embedded/task_loop_cl.hpp"
#include "opencl/prelude.hpp"

namespace clsel {

std::string task_loop(const TaskFunction& function, std::uint64_t record_bytes, std::string_view prefix) {
  std::map<std::string, std::string> words{{"RECORD", function.record_type},
                                           {"RECORD_BYTES", std::to_string(record_bytes)},
                                           {"KERNEL", task_kernel_name(function.name)},
                                           {"FUNCTION", function.name}};
  for (const std::string& declaration : function.declarations) words["PARAMETERS"] += declaration + ", ";
  for (const std::string& name : function.names) words["NAMES"] += ", " + name;
  std::string text = "\n" + line_marker(1, "clsel's task loop");
  const std::string_view loop = embedded::task_loop_cl;
  for (std::size_t at = 0, part = 0; at < loop.size(); ++part) {
    const std::string piece(loop.substr(at, loop.find('@', at) - at));
    text += part % 2 == 0 ? boost::replace_all_copy(piece, "clsel_", prefix) : words[piece];
    at += piece.size() + 1;
  }
  return text;
}

}  // namespace clsel
