#pragma once

#include <filesystem>

#include "api/workload.hpp"
#include "files/array.hpp"

namespace clsel::command {

struct JobBuffer {
  std::string name;
  files::Form form;
  std::optional<files::Source> source;  ///< Else it starts as zeros.
  std::filesystem::path save;           ///< Empty for none.
  bool distributed = false;
  bool placed = false;                ///< The job says whether it is distributed.
  std::optional<files::Array> array;  ///< Unless it is distributed.

  /// Of what it starts with.
  void for_each_piece(const files::PieceVisitor& visit) const;
};

/// A job file with everything that it names loaded.
struct Job {
  std::vector<JobBuffer> buffers;  ///< In the order of the workload's, which point into them.
  Workload workload;
  std::uint64_t repeat = 1;

  std::uint64_t launches() const { return repeat * workload.launches.size(); }
};

/// Which buffers of a job are distributed.
enum class Holding : std::uint8_t {
  on_head,      ///< None, whatever the job says.
  on_one_rank,  ///< Those that it names, and the largest others if the head cannot hold them at all.
  on_ranks,     ///< The same, but already if they would leave the head little room.
};

/// Rejects whatever is wrong with the job that needs no device to be seen, naming the file and the place in it.
Job load_job(const std::filesystem::path& path, Holding holding = Holding::on_head);

}  // namespace clsel::command
