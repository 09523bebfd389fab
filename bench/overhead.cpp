// What having all devices selected costs where a split cannot help: CPU drivers on the same cores, or a GPU with
// its host's CPU.

#include "workload.hpp"

#include <fmt/core.h>

#include "common/command_line.hpp"

namespace {

// Grows the work until the best device needs at least 60 ms, and returns that device. The drivers' loop limit
// stays out of reach.
cl::Device scale(bench::Workload& workload, const std::vector<cl::Device>& devices) {
  std::vector<cl::Device> left = devices;
  while (true) {
    bench::Results results(workload);
    std::vector<double> seconds;
    for (const cl::Device& device : left) {
      bench::WorkQueue plain({device}, results);
      seconds.push_back(bench::race({[&] { return plain.run(1); }}, 1)[0].median());
    }
    const auto best = std::ranges::min_element(seconds);
    if (*best >= 0.06) return left[best - seconds.begin()];
    if (std::ranges::max(seconds) > 20 * *best) left = {left[best - seconds.begin()]};
    const double factor = std::min(0.07 / *best, 8.0);
    if (workload.steps >= 32 && workload.steps < 4000) {
      workload.steps = static_cast<std::uint32_t>(workload.steps * factor);
    } else {
      workload.items = static_cast<std::size_t>(static_cast<double>(workload.items) * factor / 256) * 256;
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  return common::guard_main("bench-overhead", [&] {
    common::CommandLine command_line("bench-overhead [options]",
                                     "Times clsel on all devices beside the best device alone.");
    std::uint64_t rounds = 61;
    command_line.option("rounds", rounds, "N", "(61)");
    if (!command_line.parse({argv + 1, argv + argc})) return 0;
    const bench::ScratchCache cache;
    clsel::Options options;
    options.rule = "all";
    std::vector<cl::Device> devices;
    for (cl_device_id device : clsel::rank_devices(options)) devices.emplace_back(device, true);
    bench::require(devices.size() > 1, "the set-up, which needs two devices");

    for (bench::Workload workload :
         {bench::Workload{"regular", 1 << 20, 32}, {"mandelbrot", 1 << 20, 32}, {"regular", 1 << 24, 4}}) {
      const cl::Device best = scale(workload, devices);
      const std::string name = best.getInfo<CL_DEVICE_NAME>();
      bench::Results results(workload);
      bench::WorkQueue plain({best}, results);
      bench::Clsel alone("adaptive", name.c_str(), results);
      bench::Clsel all("adaptive", nullptr, results);
      const auto times =
          bench::race({[&] { return plain.run(1); }, [&] { return alone.run(); }, [&] { return all.run(); }},
                      static_cast<int>(rounds));
      fmt::print("\n{}, {} items, {} steps; best device {}; medians of {} (spread)\n", workload.kernel, workload.items,
                 workload.steps, name, rounds);
      fmt::print("  plain OpenCL        {}\n  clsel, that device  {}\n  clsel, all devices  {}\n", times[0].text(),
                 times[1].text(), times[2].text());
      bench::report_target("time over the best single device's",
                           times[2].median() / std::min(times[0].median(), times[1].median()), false, 1.03);
    }
    return 0;
  });
}
