#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace clsel {

/// Whose fault an error is. Each value is also the exit code of the commands.
enum class Fault { failed = 1, bad_input = 2, no_device = 3, unhealthy = 4, busy = 5 };

/// The one exception type of the runtime. Its text names the cause and, where there is one, the way out.
class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}
  Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

template <class... Args>
[[noreturn]] void fail(Fault fault, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fault, fmt::format(format, std::forward<Args>(args)...));
}

/// Refuses bad input.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  fail(Fault::bad_input, format, std::forward<Args>(args)...);
}

}  // namespace clsel
