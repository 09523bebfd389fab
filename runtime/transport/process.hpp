#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace clsel {

/// Set by a thread that works behind the program's back. Its helpers are no children of the process, whose `wait` would
/// else find them. They get the argument "detached", and end when their socket closes.
extern thread_local bool detach_children;

/// The descriptor on which a child finds its parent.
constexpr int parent_channel = 3;

/// A running helper program, and a socket to it. It dies with the thread that started it.
class ChildProcess {
 public:
  /// A `worker` drives a device, and keeps the standard streams for its kernels' printf. The others' lead nowhere,
  /// since drivers print whatever they like.
  ChildProcess(const char* helper, bool worker);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  int socket() const { return socket_; }
  void kill() const;
  /// Waits a moment for its end. Returns the name of the signal that ended it, or nothing.
  std::optional<std::string> reap();

 private:
  int socket_ = -1;
  pid_t pid_ = 0;
};

/// The first thing that a child does.
void become_child(bool detached = false);

}  // namespace clsel
