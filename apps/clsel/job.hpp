#pragma once

#include <filesystem>

#include "api/workload.hpp"
#include "files/array.hpp"

namespace clsel::command {

struct JobBuffer {
  std::string name;
  files::Array array;
  std::filesystem::path save;  ///< Empty for none.
};

/// A job file with everything that it names loaded.
struct Job {
  std::vector<JobBuffer> buffers;  ///< In the order of the workload's, which point into them.
  Workload workload;
  std::uint64_t repeat = 1;

  std::uint64_t launches() const { return repeat * workload.launches.size(); }
};

/// Rejects whatever is wrong with the job that needs no device to be seen, naming the file and the place in it.
Job load_job(const std::filesystem::path& path);

}  // namespace clsel::command
