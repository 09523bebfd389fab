#pragma once

#include <set>

#include "command/job.hpp"

namespace clsel::command {

/// A job's state between two launches, as one file in a folder.
///
/// The file is a line of JSON, the bytes of the buffers that launches write or that are swapped, in the job's order,
/// and their checksum.
class CheckpointFile {
 public:
  /// Gets or fills some bytes of the buffer at a position among the job's.
  using Visitor = std::function<void(std::size_t buffer, std::uint64_t first, std::span<std::byte> piece)>;

  /// The job's buffers must be as they were loaded. Makes the folder, and refuses one that cannot take the file.
  CheckpointFile(const std::filesystem::path& folder, const Job& job);

  const std::filesystem::path& path() const { return path_; }
  bool exists() const { return std::filesystem::exists(path_); }
  bool has(std::size_t buffer) const { return written_.contains(buffer); }
  std::uint64_t bytes() const;

  /// Returns the number of launches done. Refuses a damaged file, and another job's.
  std::uint64_t load(const Visitor& take) const;
  /// The earlier file stays until the new one is whole.
  void save(std::uint64_t launches, const Visitor& fill) const;
  void remove() const { std::filesystem::remove(path_); }

 private:
  std::uint64_t visit_all(std::uint64_t launches, const Visitor& visit) const;

  std::filesystem::path path_;
  const Job& job_;
  std::set<std::size_t> written_;
  std::string identity_;
};

}  // namespace clsel::command
