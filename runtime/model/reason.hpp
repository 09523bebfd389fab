#pragma once

#include <cstdint>
#include <string>

#include "model/fields.hpp"

namespace clsel {

/// One cause that keeps a launch on one device.
struct Reason {
  std::string cause;
  std::string advice;  ///< What the author could change. May be empty, like `file`.
  std::int32_t argument = -1;
  std::string file;
  std::uint32_t line = 0;
  CLSEL_FIELDS(cause, advice, argument, file, line)

  bool operator==(const Reason&) const = default;
};

/// The cause with its place and advice, on one line.
inline std::string describe(const Reason& reason) {
  return reason.cause + (reason.line != 0 ? " (" + reason.file + ":" + std::to_string(reason.line) + ")" : "") +
         (reason.advice.empty() ? "" : "; " + reason.advice);
}

}  // namespace clsel
