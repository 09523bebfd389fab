// The real engine on 1,024 simulated devices of unequal speed. Efficiency is in virtual time; the head's costs are
// real, and include the simulator's own.

#include "harness.hpp"

#include <fmt/core.h>

#include <cmath>
#include <ctime>
#include <random>

#include "common/command_line.hpp"
#include "schedule/forecast.hpp"
#include "simulate/simulation.hpp"

using namespace clsel;

namespace {

constexpr std::size_t device_count = 1024;
constexpr std::uint64_t items = std::uint64_t{1} << 28;

// Speeds span a factor of 16, and the probe is off by up to 30%.
std::vector<SimulatedDevice> make_devices(double& total_rate) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> uniform(0, 1);
  std::vector<SimulatedDevice> devices;
  for (std::size_t i = 0; i < device_count; ++i) {
    const double item_seconds = 10e-6 * std::pow(16, uniform(random));
    devices.push_back(simulated_device(i, item_seconds, static_cast<std::int32_t>(i), 1.25e9));
    devices.back().device.profile.t_kernel *= 0.7 + 0.6 * uniform(random);
    total_rate += 1 / item_seconds;
  }
  return devices;
}

void one_long_launch() {
  double total_rate = 0;
  const std::vector<SimulatedDevice> devices = make_devices(total_rate);
  Summary summary;
  double chunks = 0;
  const auto whole_run = [&] {
    Simulation simulation(devices, {});
    const BufferRef table = simulation.add_buffer(1 << 16);
    const BufferRef data = simulation.add_buffer(4 * items);
    const Launch launch{simulation.add_kernel(2),
                        {1, {items, 1, 1}, {64, 1, 1}, {}, 0},
                        {BufferArgument{.buffer = table, .access = Access::read},
                         BufferArgument{.buffer = data, .access = Access::update, .slice = 4}}};
    const double seconds = bench::seconds_of([&] {
      simulation.launch(launch);
      simulation.read(data);
      simulation.run();
    });
    summary = simulation.engine().summary();
    std::uint64_t groups = 0;
    chunks = 0;
    for (const DeviceSummary& device : summary.devices) {
      groups += device.work_groups;
      chunks += static_cast<double>(device.chunks);
    }
    bench::require(groups == items / 64 && summary.launches == 1, "the number of work-groups");
    return seconds;
  };
  // All that precedes the first chunk, and one search for the devices to start.
  const auto planning = [&] {
    Simulation simulation(devices, {});
    const Launch launch{simulation.add_kernel(1),
                        {1, {items, 1, 1}, {64, 1, 1}, {}, 0},
                        {BufferArgument{.buffer = simulation.add_buffer(items), .access = Access::update, .slice = 1}}};
    std::vector<DeviceCost> costs;
    for (const SimulatedDevice& device : devices)
      costs.push_back({.layer_seconds = 64 * device.item_seconds(0), .link_seconds = 2e-7});
    return bench::seconds_of([&] {
      simulation.launch(launch);
      bench::require(forecast_best(costs, items / 64.0).devices.size() > 1, "the plan");
    });
  };
  const auto times = bench::race({whole_run, planning}, 3);
  fmt::print(
      "{} simulated devices: {:.2f} s of virtual time, {} chunks; medians of 3 (spread)\n  the head's work  {}\n  "
      "planning         {}\n",
      device_count, summary.seconds, chunks, times[0].text(), times[1].text());
  bench::report_target("efficiency", items / total_rate / summary.seconds, true, 0.9);
  bench::report_target("the head's microseconds a chunk", times[0].median() / chunks * 1e6, false, 20);
  bench::report_target("planning, milliseconds", times[1].median() * 1e3, false, 100);
}

// Equal devices, each with 2 ms of work in a step. The head's own time is measured, and passes in the simulation too.
void short_stencil_steps() {
  constexpr double step_seconds = 2e-3;
  constexpr std::uint64_t width = 1024;
  constexpr std::uint64_t rows = 256 * device_count;
  constexpr std::uint64_t steps = 300;
  std::vector<SimulatedDevice> devices;
  for (std::size_t i = 0; i < device_count; ++i)
    devices.push_back(
        simulated_device(i, step_seconds * device_count / (width * rows), static_cast<std::int32_t>(i), 1.25e9));
  Simulation simulation(devices, {});
  simulation.head_clock = [] { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; };
  std::array plates{simulation.add_buffer(4 * width * rows), simulation.add_buffer(4 * width * rows)};
  const KernelId kernel = simulation.add_kernel(2);
  const auto pass = [&] {
    const double start = simulation.now();
    for (std::uint64_t step = 0; step < steps; ++step) {
      simulation.launch({kernel,
                         {2, {width, rows, 1}, {256, 1, 1}, {}, 1},
                         {BufferArgument{.buffer = plates[0], .access = Access::read, .slice = 4 * width, .halo = 1},
                          BufferArgument{.buffer = plates[1], .access = Access::write, .slice = 4 * width}}});
      std::swap(plates[0], plates[1]);
    }
    bench::require(simulation.run() && !simulation.engine().failure(), "the stencil");
    return simulation.now() - start;
  };
  const double first_seconds = pass();
  const double head_before = simulation.head_seconds();
  const double seconds = pass();
  fmt::print(
      "{} stencil steps of 2 ms: {:.2f} s with the trial and the first transfers, then {:.2f} s; the head takes {:.2f} "
      "ms a step\n",
      steps, first_seconds, seconds, 1e3 * (simulation.head_seconds() - head_before) / steps);
  bench::report_target("efficiency", steps * step_seconds / seconds, true, 0.9);
}

}  // namespace

int main() {
  return common::guard_main("bench-scale", [] {
    short_stencil_steps();
    one_long_launch();
    return 0;
  });
}
