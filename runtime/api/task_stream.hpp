#pragma once

#include "api/session.hpp"

namespace clsel {

/// Gathers task records into batches, each of which is a launch to the session. The program fills one batch while the
/// devices drain the one before, so batches grow as far as the program is ahead.
class TaskStream {
 public:
  /// `function` is the user's source, with its shape.
  TaskStream(Session& session, const KernelSource& function);

  void begin(std::vector<Argument> arguments);
  void add(const std::byte* records, std::uint64_t count);
  void end();
  /// Ends an open stream, and takes the kernel and the records out of the session.
  void release();

 private:
  void require_open() const;
  void start(std::span<const std::byte> records);

  Session& session_;
  TaskShape shape_;
  std::size_t parameters_ = 0;
  KernelId kernel_{};
  std::shared_ptr<std::byte> memory_;
  BufferRef records_;
  std::optional<Launch> next_;  // While a stream is open.
  std::vector<std::byte> waiting_;
};

}  // namespace clsel
