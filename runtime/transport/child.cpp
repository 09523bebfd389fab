#include "transport/child.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <optional>
#include <thread>

#include "model/error.hpp"
#include "transport/helpers.hpp"

namespace clsel {
namespace {

// Parent and child exchange frames over this descriptor: a kind, a 32-bit size and that many bytes. Drivers print
// whatever they like, so the child's standard streams lead nowhere.
constexpr int channel = 3;
constexpr char step_frame = 's';
constexpr char message_frame = 'm';

struct Descriptor {
  int fd;
  explicit Descriptor(int value) : fd(value) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(fd); }
};

void write_frame(int fd, char kind, std::string_view bytes) {
  const auto size = static_cast<std::uint32_t>(bytes.size());
  const std::string frame = kind + std::string(reinterpret_cast<const char*>(&size), sizeof size) + std::string(bytes);
  for (std::size_t done = 0; done < frame.size();) {
    const ssize_t sent = send(fd, frame.data() + done, frame.size() - done, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    done += static_cast<std::size_t>(std::max<ssize_t>(sent, 0));
  }
}

using Deadline = std::chrono::steady_clock::time_point;

Deadline from_now(double seconds) {
  const std::chrono::duration<double> span(std::min(seconds, 1e6));
  return std::chrono::steady_clock::now() + std::chrono::duration_cast<Deadline::duration>(span);
}

// Nothing at the end of the stream or past the deadline.
std::optional<std::string> read_bytes(int fd, std::size_t size, Deadline deadline) {
  std::string bytes(size, '\0');
  for (std::size_t done = 0; done < size;) {
    if (std::chrono::steady_clock::now() >= deadline) return std::nullopt;
    if (pollfd wanted{fd, POLLIN, 0}; poll(&wanted, 1, 10) <= 0) continue;
    const ssize_t got = read(fd, bytes.data() + done, size - done);
    if (got == 0 || (got < 0 && errno != EINTR)) return std::nullopt;
    done += static_cast<std::size_t>(std::max<ssize_t>(got, 0));
  }
  return bytes;
}

std::optional<std::pair<char, std::string>> read_frame(int fd, Deadline deadline) {
  const auto head = read_bytes(fd, 5, deadline);
  if (!head) return std::nullopt;
  std::uint32_t size = 0;
  std::memcpy(&size, head->data() + 1, sizeof size);
  const auto bytes = read_bytes(fd, size, deadline);
  return bytes ? std::optional(std::pair(head->front(), *bytes)) : std::nullopt;
}

pid_t spawn_child(std::string program, int childs_end) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, childs_end, channel);
  for (const int stream : {0, 1, 2}) posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
  const std::array<char*, 2> arguments{program.data(), nullptr};
  pid_t pid = 0;
  const int error = posix_spawn(&pid, program.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail(Fault::failed, "cannot start {}: {}", program, std::strerror(error));
  return pid;
}

// A process that is stuck in a kernel driver survives even SIGKILL, and is left behind. Where the program reaps
// children itself, there is no status.
std::optional<int> reap(pid_t pid) {
  for (int tries = 0; tries < 4000; ++tries) {
    int status = 0;
    const pid_t reaped = waitpid(pid, &status, WNOHANG);
    if (reaped == pid) return status;
    if (reaped < 0 && errno != EINTR) break;
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
  return std::nullopt;
}

}  // namespace

std::variant<Message, ChildLost> ask_child(const Message& request, double patience_seconds, double budget_seconds) {
  const std::string program = helper_path("clsel-child");
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail(Fault::failed, "cannot start {}: {}", program, std::strerror(errno));
  }
  const Descriptor ours(ends[0]);
  const pid_t pid = spawn_child(program, Descriptor(ends[1]).fd);
  write_frame(ours.fd, message_frame, encode(request));

  std::string step = "start-up";
  const Deadline budget_end = from_now(budget_seconds);
  Deadline deadline = std::min(from_now(patience_seconds), budget_end);
  while (const auto frame = read_frame(ours.fd, deadline)) {
    if (frame->first == message_frame) {
      reap(pid);
      return decode(frame->second);
    }
    step = frame->second;
    deadline = std::min(from_now(patience_seconds), budget_end);
  }
  const bool hung = std::chrono::steady_clock::now() >= deadline;
  if (hung) kill(pid, SIGKILL);
  const std::optional<int> status = reap(pid);
  if (hung)
    return ChildLost{fmt::format("it hung for {:.0f} s during {}", patience_seconds, step), deadline == budget_end};
  if (status && WIFSIGNALED(*status)) {
    return ChildLost{fmt::format("it crashed during {} ({})", step, strsignal(WTERMSIG(*status)))};
  }
  return ChildLost{fmt::format("it ended the process during {}", step)};
}

void answer_parent(const std::function<Message(const Message&)>& answer) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  fcntl(channel, F_SETFD, FD_CLOEXEC);
  const rlimit no_core_dump{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_dump);
  const auto request = read_frame(channel, from_now(20));
  if (!request) {
    fmt::print(stderr, "this program is a part of clsel, which starts it when needed\n");
    _exit(static_cast<int>(Fault::bad_input));
  }
  write_frame(channel, message_frame, encode(answer(decode(request->second))));
  _exit(0);
}

void announce_step(std::string_view step) { write_frame(channel, step_frame, step); }

}  // namespace clsel
