#include "executor/captured_output.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace clsel {

CapturedOutput::CapturedOutput()
    : original_(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)), file_(memfd_create("printf", MFD_CLOEXEC)) {
  std::fflush(stdout);
  // A CPU driver's threads write at once.
  fcntl(file_, F_SETFL, O_APPEND);
  dup2(file_, STDOUT_FILENO);
}

CapturedOutput::~CapturedOutput() {
  std::fflush(stdout);
  dup2(original_, STDOUT_FILENO);
  close(original_);
  close(file_);
}

std::string CapturedOutput::take() {
  std::fflush(stdout);
  struct stat state {};
  if (fstat(file_, &state) != 0 || state.st_size == taken_) return {};
  std::string text(static_cast<std::size_t>(state.st_size - taken_), '\0');
  text.resize(static_cast<std::size_t>(std::max<ssize_t>(pread(file_, text.data(), text.size(), taken_), 0)));
  taken_ += std::ssize(text);
  fallocate(file_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, taken_);
  return text;
}

}  // namespace clsel
