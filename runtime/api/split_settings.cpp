#include "api/split_settings.hpp"

#include "model/error.hpp"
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

}  // namespace clsel
