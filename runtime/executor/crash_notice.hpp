#pragma once

// A CPU driver runs kernels in this process, so a kernel's bad address ends it. Its last message then names the kernel.

#include <string>

namespace clsel {

/// Returns a copy of the name that is never freed. The first call installs the handlers, which pass every signal on
/// to those that the program had.
const char* watch_for_crashes_of(const std::string& kernel);
/// Takes what that has returned.
void note_start_of(const char* kernel);
/// From now on such a crash ends the process with this exit code, and not with the signal.
void exit_after_crash_with(int code);

}  // namespace clsel
