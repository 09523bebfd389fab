#include "api/split_settings.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "node/folder.hpp"
#include "store/json.hpp"

namespace clsel {
namespace {

constexpr const char* split_variable = "CLSEL_SPLIT";

}  // namespace

void export_split_settings(const SplitSettings& settings) {
  try {
    setenv(split_variable, Json(settings).dump().c_str(), 1);
  } catch (const Json::exception&) {
    reject("with --split, options and paths must be UTF-8");
  }
}

SplitSettings find_split_settings() {
  const char* value = std::getenv(split_variable);
  return value != nullptr ? parse_json(value).get<SplitSettings>() : SplitSettings{};
}

bool take_token(const SplitSettings& settings) {
  char byte = 0;
  return read(node::Descriptor(open(settings.token.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)).get(), &byte, 1) == 1;
}

void tell_fault(const SplitSettings& settings, Fault fault) {
  const auto code = static_cast<char>(fault);
  std::ignore =
      write(node::Descriptor(open(settings.fault_pipe.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC)).get(), &code, 1);
}

}  // namespace clsel
