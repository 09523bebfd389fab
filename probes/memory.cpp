#include <algorithm>
#include <bit>
#include <numeric>

#include "embedded/memory_cl.hpp"
#include "probes/probes.hpp"

namespace clsel::probes {
namespace {

constexpr std::size_t reads_per_item = 16;

// Far larger than any cache, and small enough to leave room for other users of the device.
std::size_t global_bytes(const DeviceFacts& facts) {
  const std::uint64_t most = std::uint64_t{facts.type == DeviceType::cpu ? 512U : 2048U} << 20;
  return std::bit_floor(std::min({most, facts.max_allocation_bytes / 2, facts.memory_bytes / 8}));
}

Figure measure_global(const Rig& rig, cl_program program) {
  constexpr std::string_view what = "the probe of global memory";
  rig.step(what);
  const std::size_t bytes = global_bytes(rig.facts);
  const auto data = rig.context.buffer(bytes);
  const auto sums = rig.context.buffer(bytes / reads_per_item);
  const auto fill = cl::create_kernel(program, "fill");
  Rig::set_arguments(fill, data);
  rig.run(fill, bytes / sizeof(float));

  Figure best{"memory_gbs", 0, 0, ""};
  const bool is_cpu = rig.facts.type == DeviceType::cpu;
  for (const std::size_t width : {1, 4, 16}) {
    rig.step(what);
    const auto kernel = cl::create_kernel(program, fmt::format("read{}", width));
    const std::size_t items = bytes / sizeof(float) / width / reads_per_item;
    const std::size_t batch = is_cpu ? 1 : 8;
    Rig::set_arguments(kernel, data, sums);
    const Timing timing = time_repeats([&] { rig.run(kernel, items, batch); }, 3, is_cpu ? 0.15 : 0.02);

    const std::size_t group = rig.group_size(kernel);
    std::vector<float> expected(group);
    const std::size_t block = group * reads_per_item * width;
    for (std::size_t i = 0; i < block; ++i)
      expected[i / width % group] += static_cast<float>((bytes / sizeof(float) - block + i) % 251);
    expect(rig.download<float>(sums, group, items - group) == expected, what);
    const double gbs = static_cast<double>(bytes * batch) / timing.seconds * 1e-9;
    if (gbs > best.value) best = {best.name, gbs, timing.spread, width == 1 ? "float" : fmt::format("float{}", width)};
  }
  return best;
}

Figure measure_local(const Rig& rig, cl_program program) {
  constexpr std::string_view what = "the probe of local memory";
  rig.step(what);
  const std::size_t items = rig.items_to_fill();
  const auto kernel = cl::create_kernel(program, "read_local");
  const auto sums = rig.context.buffer(items * sizeof(float));
  const auto run = [&](int rounds) {
    Rig::set_arguments(kernel, sums, rounds);
    rig.run(kernel, items);
  };
  // More rounds would take the sums beyond what floats hold exactly.
  const int rounds = calibrate(run, 0.008, 512);
  const Timing timing = time_repeats([&] { run(rounds); }, 3, 0.02);
  float expected = 0;
  for (int round = 0; round < rounds; ++round) expected += static_cast<float>(16 * (round % 256) + 16 * 120);
  expect(rig.download<float>(sums, 1)[0] == expected, what);
  const double bytes = static_cast<double>(items * reads_per_item * sizeof(cl_float4)) * rounds;
  return {"local_memory_gbs", bytes / timing.seconds * 1e-9, timing.spread, "float4"};
}

Figure measure_atomics(const Rig& rig, cl_program program) {
  constexpr std::string_view what = "the probe of atomics";
  constexpr cl_uint counter_count = 1 << 16;
  rig.step(what);
  const std::size_t items = rig.items_to_fill();
  const auto kernel = cl::create_kernel(program, "count");
  const auto counters = rig.upload(std::vector<cl_uint>(counter_count));
  std::uint64_t increments = 0;
  const auto run = [&](int rounds) {
    Rig::set_arguments(kernel, counters, counter_count - 1, rounds);
    rig.run(kernel, items);
    increments += items * static_cast<std::size_t>(rounds);
  };
  const int rounds = calibrate(run, 0.008, 4096);
  const Timing timing = time_repeats([&] { run(rounds); }, 3, 0.02);
  const std::vector<cl_uint> counts = rig.download<cl_uint>(counters, counter_count);
  expect(std::accumulate(counts.begin(), counts.end(), std::uint64_t{0}) == increments, what);
  return {"atomics_gops", static_cast<double>(items) * rounds / timing.seconds * 1e-9, timing.spread,
          "atomic_inc on 65,536 global counters"};
}

}  // namespace

std::vector<Figure> measure_memory(const Rig& rig) {
  const auto program = rig.context.build(embedded::memory_cl, "");
  return {measure_global(rig, program.get()), measure_local(rig, program.get()), measure_atomics(rig, program.get())};
}

}  // namespace clsel::probes
