#include "transport/child.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <cstring>

#include "model/error.hpp"
#include "transport/process.hpp"

namespace clsel {
namespace {

// Parent and child exchange frames: a kind, a 32-bit size and that many bytes.
constexpr char step_frame = 's';
constexpr char message_frame = 'm';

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

}  // namespace

std::variant<Message, ChildLost> ask_child(const Message& request, double patience_seconds, double budget_seconds,
                                           const char* helper) {
  ChildProcess child(helper, false);
  write_frame(child.socket(), message_frame, encode(request));

  std::string step = "start-up";
  const Deadline budget_end = from_now(budget_seconds);
  Deadline deadline = std::min(from_now(patience_seconds), budget_end);
  while (const auto frame = read_frame(child.socket(), deadline)) {
    if (frame->first == message_frame) return decode(frame->second);
    step = frame->second;
    deadline = std::min(from_now(patience_seconds), budget_end);
  }
  const bool hung = std::chrono::steady_clock::now() >= deadline;

  if (hung)
    return ChildLost{fmt::format("it hung for {:.0f} s during {}", patience_seconds, step), deadline == budget_end};
  if (const auto signal = child.reap()) return ChildLost{fmt::format("it crashed during {} ({})", step, *signal)};
  return ChildLost{fmt::format("it ended the process during {}", step)};
}

void answer_parent(const std::function<Message(const Message&)>& answer) {
  const auto request = read_frame(parent_channel, from_now(20));
  if (!request) {
    fmt::print(stderr, "this program is a part of clsel, which starts it when needed\n");
    _exit(static_cast<int>(Fault::bad_input));
  }
  write_frame(parent_channel, message_frame, encode(answer(decode(request->second))));
  _exit(0);
}

void announce_step(std::string_view step) { write_frame(parent_channel, step_frame, step); }

}  // namespace clsel
