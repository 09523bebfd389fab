#pragma once

#include <clsel/clsel.hpp>

#include "common/command_line.hpp"

namespace common {

/// What all applications share: the options that steer the runtime, and the summary at the end.
class Application {
 public:
  Application(std::string usage, std::string purpose);

  /// Parses the command line, opens the runtime and, on the head, calls `body`. Returns the exit code.
  int run(int argc, char** argv, const std::function<void(clsel::Runtime&)>& body);

  /// Reports the outcome of `--check`, and throws if it is bad.
  static void conclude_check(bool passed, const std::string& detail);

  CommandLine command_line;
  bool check = false;
  std::string require;
  bool needs_fp64 = false;
  bool splits_launches = true;  ///< Else it gives each device launches of its own, and why they stay whole is no news.

 private:
  std::string program_;
  std::string devices_;
  std::string rule_;
  std::string scheduler_;
  std::string summary_;
  std::uint64_t chunks_ = 0;
  bool isolate_ = false;
};

}  // namespace common
