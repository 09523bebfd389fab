#pragma once

#include <atomic>
#include <future>

#include "executor/stage.hpp"
#include "transport/channel.hpp"
#include "transport/process.hpp"

namespace clsel {

/// An executor in a child process, whose crash costs only its device.
class IsolatedExecutor {
 public:
  /// Gets each message of the child's, and returns where the bytes that follow it go. When the child ends, the last
  /// message says Crashed.
  using Listener = std::function<Payload(Message)>;

  /// The message must be the Open.
  IsolatedExecutor(ToExecutor open, Listener listener);
  /// Ends the child at once.
  ~IsolatedExecutor();

  /// Thread-safe, and returns at once.
  void send(ToExecutor message, Payload payload) { writer_.push({std::move(message), std::move(payload)}); }

 private:
  void watch(const ToExecutor& open);

  Listener listener_;
  std::optional<ChildProcess> child_;
  std::promise<int> started_;
  std::shared_future<int> socket_ = started_.get_future();
  std::atomic<bool> ended_ = false;
  Stage<std::pair<Message, Payload>> writer_;
  std::jthread reader_;
};

}  // namespace clsel
