// What a cached pick adds to starting OpenCL. Each start is a fresh process.

#include "harness.hpp"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <clsel/clsel.hpp>

#include "common/command_line.hpp"

namespace {

// From before the first OpenCL call until the devices are known.
double time_in_child(const std::function<void()>& start) {
  std::array<int, 2> ends{};
  bench::require(pipe(ends.data()) == 0, "a pipe");
  const pid_t child = fork();
  double seconds = 0;
  if (child == 0) {
    seconds = bench::seconds_of(start);
    _exit(write(ends[1], &seconds, sizeof seconds) == sizeof seconds ? 0 : 1);
  }
  close(ends[1]);
  bench::require(read(ends[0], &seconds, sizeof seconds) == sizeof seconds, "the start of OpenCL");
  close(ends[0]);
  waitpid(child, nullptr, 0);
  return seconds;
}

void list_devices() {
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  std::vector<cl::Device> devices;
  for (const cl::Platform& platform : platforms) platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
}

void pick_device() {
  bench::require(!cl::Device(clsel::best_device(), true).getInfo<CL_DEVICE_NAME>().empty(), "the device");
}

}  // namespace

int main() {
  return common::guard_main("bench-pick", [] {
    const auto times =
        bench::race({[] { return time_in_child(list_devices); }, [] { return time_in_child(pick_device); }}, 15);
    fmt::print("starting OpenCL; medians of 15 (spread)\n  listing the devices  {}\n  clsel_best_device    {}\n",
               times[0].text(), times[1].text());
    bench::report_target("milliseconds added", (times[1].median() - times[0].median()) * 1e3, false, 10);
    return 0;
  });
}
