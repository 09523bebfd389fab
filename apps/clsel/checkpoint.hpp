#pragma once

#include "command/job.hpp"

namespace clsel::command {

/// A job's state between two launches, as one file in a folder.
///
/// The file is a line of JSON, the bytes of the buffers that launches write in the job's order, and their checksum.
class CheckpointFile {
 public:
  /// The job's buffers must be as they were loaded. Makes the folder, and refuses one that cannot take the file.
  CheckpointFile(const std::filesystem::path& folder, const Job& job);

  const std::filesystem::path& path() const { return path_; }
  bool exists() const { return std::filesystem::exists(path_); }
  /// Positions among the job's buffers.
  const std::vector<std::size_t>& buffers() const { return written_; }
  std::uint64_t bytes() const;

  /// Fills the job's buffers, and returns the number of launches done. Refuses a damaged file, and another job's.
  std::uint64_t load() const;
  /// The earlier file stays until the new one is whole.
  void save(std::uint64_t launches) const;
  void remove() const { std::filesystem::remove(path_); }

 private:
  std::uint64_t checksum(std::uint64_t launches) const;

  std::filesystem::path path_;
  const Job& job_;
  std::vector<std::size_t> written_;
  std::string identity_;
};

}  // namespace clsel::command
