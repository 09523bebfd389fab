#pragma once

#include <filesystem>

#include "store/json.hpp"

namespace clsel::command {

/// Reads a user's JSON file, comments allowed.
Json read_json(const std::filesystem::path& path);

/// An exception's text without the JSON library's tag.
std::string plain_message(const std::exception& error);

}  // namespace clsel::command
