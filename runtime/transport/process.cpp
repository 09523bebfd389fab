#include "transport/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <functional>
#include <thread>
#include <utility>
#include <vector>

#include "model/error.hpp"
#include "transport/helpers.hpp"

namespace clsel {

namespace {

// In a process that shares this one's memory and ends without a signal, which hides it from `wait`.
void run_in_between(std::function<void()> work) {
  std::vector<std::byte> stack(256 << 10);
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const auto run = [](void* given) {
    (*static_cast<std::function<void()>*>(given))();
    return 0;
  };
  const pid_t between = clone(run, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK, &work);
  if (between > 0) waitpid(between, nullptr, static_cast<int>(__WCLONE));
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace

thread_local bool detach_children = false;

ChildProcess::ChildProcess(const char* helper, bool worker) {
  std::string program = helper_path(helper);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail(Fault::failed, "cannot start {}: {}", program, std::strerror(errno));
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], parent_channel);
  for (int stream = 0; stream < (worker ? 1 : 3); ++stream)
    posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
  std::string role = worker ? "worker" : "detached";
  const std::array<char*, 3> arguments{program.data(), worker || detach_children ? role.data() : nullptr, nullptr};
  int error = EAGAIN;
  const auto spawn = [&](pid_t* id) {
    error = posix_spawn(id, program.c_str(), &actions, nullptr, arguments.data(), environ);
  };
  detach_children ? run_in_between([&] { spawn(nullptr); }) : spawn(&pid_);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  socket_ = ends[0];
  if (error == 0) return;
  close(socket_);
  fail(Fault::failed, "cannot start {}: {}", program, std::strerror(error));
}

ChildProcess::~ChildProcess() {
  kill();
  reap();
  close(socket_);
}

void ChildProcess::kill() const {
  // Where the program reaps children itself, the id may be another process's by now.
  siginfo_t state{};
  if (pid_ != 0 && waitid(P_PID, static_cast<id_t>(pid_), &state, WEXITED | WNOHANG | WNOWAIT) == 0)
    ::kill(pid_, SIGKILL);
}

// A process that is stuck in a kernel driver survives even SIGKILL, and is left behind.
std::optional<std::string> ChildProcess::reap() {
  for (int tries = 0; tries < 4000 && pid_ != 0; ++tries) {
    int status = 0;
    const pid_t reaped = waitpid(pid_, &status, WNOHANG);
    if (reaped == pid_ || (reaped < 0 && errno != EINTR)) pid_ = 0;
    if (reaped > 0 && WIFSIGNALED(status)) return strsignal(WTERMSIG(status));
    if (reaped == 0) std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
  return std::nullopt;
}

void become_child(bool detached) {
  if (detached) {
    std::thread([] {
      for (pollfd parent{parent_channel, POLLRDHUP, 0}; poll(&parent, 1, -1) <= 0;) continue;
      _exit(0);
    }).detach();
  } else {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
  }
  fcntl(parent_channel, F_SETFD, FD_CLOEXEC);
  const rlimit no_core_dump{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_dump);
}

}  // namespace clsel
