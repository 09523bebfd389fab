#pragma once

#include <map>

#include "api/isolated_executor.hpp"
#include "executor/executor.hpp"

namespace clsel {

/// The executors that one rank hosts, and the ways between them, other ranks and the head. Thread-safe.
class Router {
 public:
  /// `fabric` is null for a process that is alone. On the head, `to_head` gets the events of executors other than its
  /// own.
  Router(Fabric* fabric, std::function<void(FromExecutor)> to_head) : fabric_(fabric), to_head_(std::move(to_head)) {}
  Router(const Router&) = delete;
  Router& operator=(const Router&) = delete;
  ~Router() { close_all(); }

  /// Starts the head's own executor. `news` says that it may have events.
  std::shared_ptr<Executor> open_head(std::uint64_t session, const Open& open, HostMemory memory,
                                      std::function<void()> news);

  /// From the head, or from an executor of this process. It returns at once, unless it closes an executor.
  void send(ToExecutor message, Payload payload = {});
  /// For a message from another process. Returns where its bytes go. A Close must be passed to `send` instead, on a
  /// thread that may wait.
  Payload receive(ToExecutor message);
  /// Takes in what has come from other ranks.
  void poll() {
    if (fabric_ != nullptr) fabric_->poll();
  }
  /// The head is gone, so nothing more starts, and what is under way is not waited for.
  void abandon_all();
  void close_all();

 private:
  struct Hosted {
    std::shared_ptr<Executor> own;
    std::shared_ptr<IsolatedExecutor> isolated;
    std::shared_ptr<std::function<void()>> news;
  };
  using Key = std::pair<std::uint64_t, ExecutorId>;

  int rank() const { return fabric_ != nullptr ? fabric_->rank() : 0; }
  Executor::Links links(std::uint64_t session, std::function<void()> news);
  void open(ToExecutor message);
  Hosted find(Key key);
  void close(Key key);
  void tell_head(FromExecutor event);

  Fabric* fabric_;
  std::function<void(FromExecutor)> to_head_;
  std::mutex mutex_;
  std::map<Key, Hosted> hosted_;
  std::mutex telling_;
};

}  // namespace clsel
