#include "command/snapshots.hpp"

#include <cstring>

namespace clsel::command {
namespace {

// One is written while the launches for the next are queued.
constexpr std::size_t most_pending_snapshots = 2;

}  // namespace

void save_buffer(Session& session, const Job& job, const std::vector<BufferRef>& buffers, std::size_t name,
                 std::uint64_t step) {
  const BufferRef holder = buffers[job.holder_of(name, step)];
  files::save(job.buffers[name].save_path(step), job.buffers[name].form,
              [&](std::uint64_t first, std::span<std::byte> piece) { session.read(holder, first, piece); });
}

// The session must be done with them, and then each future waits for its thread.
Snapshots::~Snapshots() {
  for (const auto& [name, queue] : pending_) {
    for (const Pending& snapshot : queue) session_.wait(snapshot.copied);
  }
}

files::Array Snapshots::finish_oldest(std::deque<Pending>& queue) {
  session_.wait(queue.front().copied);
  std::future<void> written = std::move(queue.front().written);
  files::Array contents = queue.front().contents;
  queue.pop_front();
  // If it was not copied, work has failed, and the session says why.
  if (written.valid()) written.get();
  return contents;
}

void Snapshots::after(std::uint64_t step) {
  for (std::size_t name = 0; name < job_.buffers.size(); ++name) {
    const JobBuffer& named = job_.buffers[name];
    if (named.save_every == 0 || step % named.save_every != 0) continue;
    const BufferRef holder = buffers_[job_.holder_of(name, step)];
    if (holder.distributed()) {
      save_buffer(session_, job_, buffers_, name, step);
      continue;
    }
    std::deque<Pending>& queue = pending_[name];
    files::Array contents = queue.size() < most_pending_snapshots ? files::Array(named.form) : finish_oldest(queue);
    Pending& snapshot = queue.emplace_back(std::move(contents));
    const auto copy = [&snapshot, from = session_.memory_of(holder.id), path = named.save_path(step)] {
      std::memcpy(snapshot.contents.bytes().data(), from, snapshot.contents.size_bytes());
      snapshot.written =
          std::async(std::launch::async, [array = snapshot.contents, path] { files::save(path, array); });
    };
    session_.run({.accesses = {{{holder, holder.whole()}, true, false}}, .function = copy, .lengthy = true},
                 &snapshot.copied);
  }
}

void Snapshots::finish() {
  for (auto& [name, queue] : pending_) {
    while (!queue.empty()) finish_oldest(queue);
  }
}

}  // namespace clsel::command
