#pragma once

// What all benchmarks share: plain OpenCL through the loader, timing in turns, and tables.

#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_ENABLE_EXCEPTIONS
#include <CL/opencl.hpp>
#include <functional>
#include <string>
#include <vector>

namespace bench {

double seconds_of(const std::function<void()>& work);

struct Times {
  std::vector<double> seconds;
  double median() const;
  /// Half the range between the quartiles, as a share of the median.
  double spread() const;
  /// As in "61.2 ms (1.3%)".
  std::string text() const;
};

/// Runs each contestant once to warm up, then `rounds` times in turn, so that a change in the machine's load meets
/// all of them. Each returns its own time, and throws if its result is wrong.
std::vector<Times> race(const std::vector<std::function<double()>>& contestants, int rounds);

/// Throws unless `right`.
void require(bool right, const std::string& what);

/// Prints a figure beside its target.
void report_target(const std::string& measure, double value, bool at_least, double target);

/// While it lives, clsel and StarPU start from an empty cache and leave the user's alone.
class ScratchCache {
 public:
  ScratchCache();
  ScratchCache(const ScratchCache&) = delete;
  ScratchCache& operator=(const ScratchCache&) = delete;
  ~ScratchCache();
  std::string folder;
};

/// The first device whose name contains `part`, as the loader offers it.
cl::Device find_device(const std::string& part);

/// Binds the calling thread.
void pin(int core);

/// PoCL with one compute thread on core 0, and rusticl with one on core 1. All contestants of the process share those.
std::vector<cl::Device> open_pinned_devices();

/// One device as a plain OpenCL program sets it up.
struct Plain {
  Plain(const cl::Device& chosen, const std::string& source, const std::string& options = "");
  cl::Device device;
  cl::Context context;
  cl::CommandQueue queue;
  cl::Program program;
};

}  // namespace bench
