#pragma once

#include <string>

namespace clsel {

/// While it lives, it keeps what the process writes to standard output, which is where drivers put a kernel's printf.
class CapturedOutput {
 public:
  CapturedOutput();
  CapturedOutput(const CapturedOutput&) = delete;
  CapturedOutput& operator=(const CapturedOutput&) = delete;
  ~CapturedOutput();

  /// What has come since the last call.
  std::string take();

 private:
  int original_;
  int file_;
  long taken_ = 0;
};

}  // namespace clsel
