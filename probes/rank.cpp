#include <algorithm>
#include <ctime>

#include "embedded/rank_cl.hpp"
#include "opencl/clock.hpp"
#include "probes/probes.hpp"

namespace clsel::probes {
namespace {

constexpr std::size_t ranked_items = exchange_bytes / sizeof(float);
constexpr std::size_t pilot_items = ranked_items / 256;
// Floats count exactly up to 2^24, and each iteration adds 64.
constexpr std::size_t most_iterations = 200000;

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

void measure_kernel(const Rig& rig, cl_program program, double seconds, Profile& profile) {
  rig.step("the probe kernel");
  std::vector<float> values(ranked_items);
  for (std::size_t i = 0; i < ranked_items; ++i) values[i] = static_cast<float>(i % 1021);
  const auto data = rig.upload(values);
  const auto kernel = cl::create_kernel(program, "iterate");

  // An emulator would need minutes for the whole range, so there T is scaled up from a part.
  Rig::set_arguments(kernel, data, 1.0F, 0.0F);
  const double pilot = time_repeats([&] { rig.run(kernel, pilot_items); }, 3, 0).seconds;
  const std::size_t part = pilot * 256 > 4 ? pilot_items : ranked_items;
  const double once = time_repeats([&] { rig.run(kernel, part); }, pilot * 256 > 0.05 ? 1 : 2, 0).seconds;

  // Iterations run back to back, as a program's would, so that a fast device is not judged by its launch latency.
  const auto batch = static_cast<std::size_t>(std::clamp(2e-3 / once, 1.0, 100.0));
  Rig::set_arguments(kernel, data, 1.0F, 1.0F);
  std::size_t iterations = 0;
  const double cpu_start = cpu_seconds();
  const double start = now();
  const Timing timing = time_repeats(
      [&] {
        expect(iterations < most_iterations, "the probe kernel, which ended sooner than any device can");
        rig.run(kernel, part, batch);
        iterations += batch;
      },
      once < seconds ? 3 : 2, seconds);
  profile.busy_cores = (cpu_seconds() - cpu_start) / (now() - start);
  profile.t_kernel = timing.seconds / static_cast<double>(batch) * ranked_items / static_cast<double>(part);
  profile.t_kernel_spread = timing.spread;
  for (std::size_t i = 0; i < part; ++i) values[i] += static_cast<float>(64 * iterations);
  expect(rig.download<float>(data, ranked_items) == values, "the probe kernel");

  rig.step("the data exchange");
  std::ranges::reverse(values);
  std::vector<float> back(ranked_items);
  const Timing exchange = time_repeats(
      [&] {
        rig.queue.write(data.get(), 0, exchange_bytes, values.data());
        rig.queue.read(data.get(), 0, exchange_bytes, back.data());
      },
      3, seconds / 4);
  expect(back == values, "the data exchange");
  profile.t_exchange = exchange.seconds;
  profile.t_exchange_spread = exchange.spread;
}

void measure_launch(const Rig& rig, cl_program program, double seconds, Profile& profile) {
  rig.step("the probe of launch latency");
  const auto kernel = cl::create_kernel(program, "count_launch");
  const auto counter = rig.upload(std::vector<cl_uint>(1));
  Rig::set_arguments(kernel, counter);
  rig.run(kernel, 1);
  cl_uint launches = 1;
  const Timing timing = time_repeats(
      [&] {
        rig.run(kernel, 1);
        ++launches;
      },
      5, seconds);
  expect(rig.download<cl_uint>(counter, 1)[0] == launches, "the probe of launch latency");
  // A scheduler pays the usual latency, not the best.
  profile.launch_seconds = timing.seconds * (1 + timing.spread);
  profile.figures.push_back({"launch_microseconds", timing.seconds * 1e6, timing.spread, ""});
}

}  // namespace

void compile_rank(const Rig& rig) {
  rig.step("the compilation of the probe kernel");
  rig.context.build(embedded::rank_cl, "");
}

void measure_rank(const Rig& rig, double seconds, Profile& profile) {
  const auto program = rig.context.build(embedded::rank_cl, "");
  measure_kernel(rig, program.get(), 0.7 * seconds, profile);
  measure_launch(rig, program.get(), 0.05 * seconds, profile);
}

}  // namespace clsel::probes
