#pragma once

#include <future>

#include "command/job.hpp"

namespace clsel::command {

/// Saves what a name has after `step` repeats, and waits for that.
void save_buffer(Session& session, const Job& job, const std::vector<BufferRef>& buffers, std::size_t name,
                 std::uint64_t step);

/// Saves the buffers that have `save_every`, while the launches go on. Only distributed ones make them wait.
class Snapshots {
 public:
  Snapshots(Session& session, const Job& job, const std::vector<BufferRef>& buffers)
      : session_(session), job_(job), buffers_(buffers) {}
  Snapshots(const Snapshots&) = delete;
  Snapshots& operator=(const Snapshots&) = delete;
  ~Snapshots();

  /// Once the launches of so many repeats have been submitted. It throws if an earlier snapshot could not be written.
  void after(std::uint64_t step);
  /// Waits until all are in their files.
  void finish();

 private:
  struct Pending {
    explicit Pending(files::Array array) : contents(std::move(array)) {}

    files::Array contents;
    Completion copied;
    std::future<void> written;
  };

  files::Array finish_oldest(std::deque<Pending>& queue);

  Session& session_;
  const Job& job_;
  const std::vector<BufferRef>& buffers_;
  std::map<std::size_t, std::deque<Pending>> pending_;  // By name.
};

}  // namespace clsel::command
