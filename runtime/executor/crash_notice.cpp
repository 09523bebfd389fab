#include "executor/crash_notice.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <mutex>

namespace clsel {
namespace {

struct WatchedKernel {
  std::string name;
  const WatchedKernel* next = nullptr;
};

struct Crash {
  int signal = 0;
  const char* name = nullptr;
  struct sigaction before {};
};

std::array crashes{Crash{SIGSEGV, "SIGSEGV"}, Crash{SIGBUS, "SIGBUS"}, Crash{SIGILL, "SIGILL"},
                   Crash{SIGABRT, "SIGABRT"}};
std::atomic<const WatchedKernel*> watched_kernels = nullptr;
std::atomic<const char*> last_started = nullptr;
std::atomic<int> crash_exit_code = 0;
std::atomic<bool> told_of_crash = false;

// Several kernels may be queued. PoCL loads each from a library that has its name.
const char* kernel_on_this_stack() {
  std::array<void*, 12> frames{};
  for (int i = 0, count = backtrace(frames.data(), frames.size()); i < count; ++i) {
    Dl_info info{};
    if (dladdr(frames[i], &info) == 0 || info.dli_fname == nullptr) continue;
    std::string_view file = info.dli_fname;
    file.remove_prefix(file.rfind('/') + 1);
    for (const WatchedKernel* kernel = watched_kernels; kernel != nullptr; kernel = kernel->next) {
      if (file.starts_with(kernel->name) && file.substr(kernel->name.size()) == ".so") return kernel->name.c_str();
    }
  }
  return nullptr;
}

// In one piece, and without the heap.
void tell(std::initializer_list<std::string_view> parts) {
  std::array<char, 1024> line{};
  std::size_t size = 0;
  for (const std::string_view part : parts) size += part.copy(line.data() + size, line.size() - size);
  if (!told_of_crash.exchange(true) && write(STDERR_FILENO, line.data(), size) < 0) return;
  // Another thread may be about to write its line.
  usleep(10'000);
}

void on_crash(int signal, siginfo_t* info, void* context) {
  const Crash& crash = *std::ranges::find(crashes, signal, &Crash::signal);
  const bool is_fatal = crash.before.sa_handler == SIG_DFL || crash.before.sa_handler == SIG_IGN;
  const char* kernel = kernel_on_this_stack();
  const char* last = last_started;
  if (kernel != nullptr) {
    tell({"clsel: the kernel ", kernel, " has crashed with ", crash.name,
          "; check its indices against the sizes of its buffers\n"});
  } else if (is_fatal && last != nullptr) {
    tell({"clsel: the process has crashed with ", crash.name, "; the last kernel that started in it was ", last, "\n"});
  }
  if (told_of_crash && crash_exit_code != 0) _exit(crash_exit_code);
  if (!is_fatal)
    return (crash.before.sa_flags & SA_SIGINFO) != 0 ? crash.before.sa_sigaction(signal, info, context)
                                                     : crash.before.sa_handler(signal);
  sigaction(signal, &crash.before, nullptr);
  raise(signal);
}

void install_crash_handlers() {
  // Its first call loads a library, which a handler must not.
  void* frame = nullptr;
  backtrace(&frame, 1);
  for (Crash& crash : crashes) {
    sigaction(crash.signal, nullptr, &crash.before);
    struct sigaction own = crash.before;
    own.sa_sigaction = on_crash;
    own.sa_flags |= SA_SIGINFO | SA_ONSTACK;
    sigaction(crash.signal, &own, nullptr);
  }
}

}  // namespace

const char* watch_for_crashes_of(const std::string& kernel) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (watched_kernels == nullptr) install_crash_handlers();
  for (const WatchedKernel* known = watched_kernels; known != nullptr; known = known->next) {
    if (known->name == kernel) return known->name.c_str();
  }
  watched_kernels = new WatchedKernel{kernel, watched_kernels};
  return watched_kernels.load()->name.c_str();
}

void note_start_of(const char* kernel) { last_started.store(kernel, std::memory_order_relaxed); }

void exit_after_crash_with(int code) { crash_exit_code = code; }

}  // namespace clsel
