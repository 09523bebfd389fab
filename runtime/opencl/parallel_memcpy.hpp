#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

namespace clsel {

/// memcpy on several threads. One core copies several times slower than a GPU's bus.
class ParallelMemcpy {
 public:
  /// The callers work too, so `helpers` may be 0.
  explicit ParallelMemcpy(std::size_t helpers);
  ParallelMemcpy(const ParallelMemcpy&) = delete;
  ParallelMemcpy& operator=(const ParallelMemcpy&) = delete;
  ~ParallelMemcpy();

  /// Calls from several threads share the crew.
  void copy(std::byte* to, const std::byte* from, std::size_t bytes);
  /// Has one thread fault each huge page in. Threads that copy into the same fresh one would each clear a page.
  void prefault(std::byte* to, std::size_t bytes);

 private:
  struct Piece {
    std::byte* to;
    const std::byte* from;  // Null to prefault.
    std::size_t bytes;
    std::size_t* pieces_left;
  };
  void finish(std::unique_lock<std::mutex>& lock, const std::size_t& left);
  void copy_next(std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable done_;
  std::deque<Piece> pieces_;
  bool closing_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace clsel
