#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "opencl/cl.hpp"

namespace clsel {

struct Copy {
  cl_mem buffer = nullptr;
  std::size_t offset = 0;
  std::size_t bytes = 0;
  std::byte* host = nullptr;
  bool to_device = false;
};

/// Copies at once, on one queue.
void copy_plainly(const cl::Queue& queue, const Copy& copy);

/// Moves ordinary memory to and from a device through pinned pieces. A driver does that with one thread, whose
/// memcpy is several times slower than the bus; here each thread has a queue and a piece of its own.
class Stager {
 public:
  /// Returns when the threads are ready.
  Stager(const cl::Context& context, std::size_t threads);
  Stager(const Stager&) = delete;
  Stager& operator=(const Stager&) = delete;
  ~Stager();

  /// Returns when all copies are complete. Calls from several threads run side by side.
  void copy(std::span<const Copy> copies);

 private:
  struct Batch {
    std::size_t left = 0;
    std::exception_ptr error;
  };
  struct Lane;
  void serve(const Lane& lane);

  std::vector<std::unique_ptr<Lane>> lanes_;
  std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable done_;
  std::deque<std::pair<Copy, Batch*>> pieces_;
  bool closing_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace clsel
