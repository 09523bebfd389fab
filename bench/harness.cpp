#include "harness.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <future>

namespace bench {
namespace {

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const double position = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  const double above = values[std::min(below + 1, values.size() - 1)];
  return values[below] + (position - static_cast<double>(below)) * (above - values[below]);
}

}  // namespace

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double Times::median() const { return quantile(seconds, 0.5); }
double Times::spread() const { return (quantile(seconds, 0.75) - quantile(seconds, 0.25)) / 2 / median(); }
std::string Times::text() const { return fmt::format("{:.4g} ms ({:.1f}%)", median() * 1e3, 100 * spread()); }

std::vector<Times> race(const std::vector<std::function<double()>>& contestants, int rounds) {
  std::vector<Times> times(contestants.size());
  for (int round = -1; round < rounds; ++round) {
    for (std::size_t i = 0; i < contestants.size(); ++i) {
      const double seconds = contestants[i]();
      if (round >= 0) times[i].seconds.push_back(seconds);
    }
  }
  return times;
}

void require(bool right, const std::string& what) {
  if (!right) throw std::runtime_error("wrong: " + what);
}

void report_target(const std::string& measure, double value, bool at_least, double target) {
  fmt::print("{}: {:.3f} (target: at {} {:g}, {})\n", measure, value, at_least ? "least" : "most", target,
             (at_least ? value >= target : value <= target) ? "met" : "MISSED");
  std::fflush(stdout);
}

ScratchCache::ScratchCache() : folder(std::filesystem::temp_directory_path() / "clsel-bench-XXXXXX") {
  require(mkdtemp(folder.data()) != nullptr, "the temporary folder");
  for (const char* variable : {"CLSEL_CACHE_DIR", "STARPU_HOME"}) setenv(variable, folder.c_str(), 1);
}

ScratchCache::~ScratchCache() {
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
}

cl::Device find_device(const std::string& part) {
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  for (const cl::Platform& platform : platforms) {
    std::vector<cl::Device> devices;
    platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
    for (const cl::Device& device : devices) {
      if (device.getInfo<CL_DEVICE_NAME>().find(part) != std::string::npos) return device;
    }
  }
  throw std::runtime_error("no device has \"" + part + "\" in its name");
}

void pin(int core) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  CPU_SET(core, &mask);
  require(sched_setaffinity(0, sizeof mask, &mask) == 0, "pinning; this needs the cores 0 and 1");
}

std::vector<cl::Device> open_pinned_devices() {
  for (const auto& [name, value] : {std::pair{"POCL_MAX_PTHREAD_COUNT", "1"},
                                    {"POCL_AFFINITY", "1"},
                                    {"LP_NUM_THREADS", "1"},
                                    {"RUSTICL_ENABLE", "llvmpipe"}})
    setenv(name, value, 1);
  // Threads inherit their creator's core. POCL_AFFINITY then moves PoCL's to core 0.
  return std::async(std::launch::async,
                    [] {
                      pin(1);
                      return std::vector{find_device("pthread"), find_device("llvmpipe")};
                    })
      .get();
}

Plain::Plain(const cl::Device& chosen, const std::string& source, const std::string& options)
    : device(chosen), context(chosen), queue(context, chosen), program(context, source) {
  program.build(options.c_str());
}

}  // namespace bench
