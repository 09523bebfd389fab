#pragma once

#include <doctest/doctest.h>

#include <string>

/// The text of what `call` throws, or "nothing was thrown".
template <class Call>
std::string refusal(Call&& call) {
  try {
    call();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "nothing was thrown";
}

inline void check_says(const std::string& text, const std::string& part) {
  CHECK_MESSAGE(text.find(part) != std::string::npos, '"', text, "\" lacks \"", part, '"');
}
