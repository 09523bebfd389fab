#pragma once

#include <filesystem>
#include <set>

#include "api/workload.hpp"
#include "files/array.hpp"

namespace clsel::command {

struct JobBuffer {
  std::string name;
  files::Form form;
  std::optional<files::Source> source;  ///< Else it starts as zeros.
  std::filesystem::path save;           ///< Empty for none.
  std::uint64_t save_every = 0;         ///< Repeats between two snapshots; 0 for none.
  bool distributed = false;
  bool placed = false;                ///< The job says whether it is distributed.
  std::optional<files::Array> array;  ///< Unless it is distributed.

  /// Where it is saved after so many repeats.
  std::filesystem::path save_path(std::uint64_t step) const;
  /// Of what it starts with.
  void for_each_piece(const files::PieceVisitor& visit) const;
};

/// A job file with everything that it names loaded.
struct Job {
  std::vector<JobBuffer> buffers;  ///< In the order of the workload's, which point into them.
  Workload workload;
  std::uint64_t repeat = 1;

  /// The arguments that are the repeat's index, as the positions of the launch and the argument.
  std::set<std::pair<std::size_t, std::size_t>> step_arguments;
  /// After a repeat, name i has the buffer that name `swapped[i]` had. Empty if nothing is swapped.
  std::vector<std::size_t> swapped;

  std::uint64_t launches() const { return repeat * workload.launches.size(); }
  /// The position of the buffer that has a name after so many repeats.
  std::size_t holder_of(std::size_t name, std::uint64_t step) const;
  /// A launch as it is in one repeat. `bound` is the workload in a session.
  Launch launch_at(const BoundWorkload& bound, std::size_t number, std::uint64_t step) const;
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
