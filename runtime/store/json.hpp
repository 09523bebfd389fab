#pragma once

// JSON for every struct that lists its fields. Reading leaves out a missing field and ignores an unknown one, so a
// field can be added without a new format.

#include <nlohmann/json.hpp>

#include "model/device.hpp"
#include "model/fields.hpp"
#include "model/text.hpp"

namespace clsel {

using Json = nlohmann::ordered_json;

/// The value of "format" in every document.
constexpr int json_format = 1;

inline void to_json(Json& json, DeviceType type) { json = name_of(type); }
inline void from_json(const Json& json, DeviceType& type) {
  type = json == "cpu" ? DeviceType::cpu : json == "gpu" ? DeviceType::gpu : DeviceType::accelerator;
}

template <HasFields T>
void to_json(Json& json, const T& value) {
  const std::vector<std::string> names = split(T::field_names, ',');
  auto name = names.begin();
  json = Json::object();
  std::apply([&](const auto&... field) { ((json[*name++] = field), ...); }, value.fields());
}

template <HasFields T>
void from_json(const Json& json, T& value) {
  const auto& object = json.get_ref<const Json::object_t&>();
  const std::vector<std::string> names = split(T::field_names, ',');
  auto name = names.begin();
  const auto read = [&](auto& field) {
    if (const auto found = object.find(*name++); found != object.end() && !found->second.is_null())
      found->second.get_to(field);
  };
  std::apply([&](auto&... field) { (read(field), ...); }, value.fields());
}

/// Indented, with a final newline. Bytes that are not UTF-8, as in some drivers' names, are replaced.
inline std::string to_text(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

/// Parses with comments allowed. Throws for bad syntax, nesting beyond all reason and a key that an object has twice.
Json parse_json(std::string_view text);

}  // namespace clsel
