#pragma once

#include "harness.hpp"

#include <clsel/clsel.hpp>
#include <optional>

namespace bench {

constexpr std::size_t group_size = 256;

/// A launch of one of the kernels in workloads.cl.
struct Workload {
  std::string kernel;
  std::size_t items = 0;
  std::uint32_t steps = 0;
};

const char* workload_source();

/// The results of all contestants on one workload. It checks each against the host for a sample of the items, and
/// against the first in full.
class Results {
 public:
  explicit Results(Workload launch) : workload(std::move(launch)), out(workload.items) {}
  /// Clears `out`, times `work`, and checks what it has left there.
  double timed(const std::function<void()>& work);

  Workload workload;
  std::vector<std::uint32_t> out;

 private:
  std::vector<std::uint32_t> first_;
};

/// A hand-written work queue: a thread for each device takes equal chunks, and keeps two enqueued. With one device
/// and one chunk, it is the plain program.
class WorkQueue {
 public:
  WorkQueue(const std::vector<cl::Device>& devices, Results& results);
  double run(std::size_t chunks);

 private:
  Results& results_;
  std::vector<Plain> devices_;
  std::vector<cl::Kernel> kernels_;
  std::vector<cl::Buffer> buffers_;
};

class Clsel {
 public:
  /// A null `devices` selects all.
  Clsel(const char* scheduler, const char* devices, Results& results);
  double run();

  /// Of the last run, from the summary.
  double predicted_over_measured() const { return prediction_; }
  double share_of(const std::string& name_part) const;

 private:
  Results& results_;
  clsel::Runtime runtime_;
  clsel::Kernel kernel_;
  clsel::Buffer<std::uint32_t> out_;
  std::string summary_before_;
  std::string summary_;
  double prediction_ = 0;
};

}  // namespace bench
