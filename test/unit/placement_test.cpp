// Where launches run when a program has several kernels and its devices' speeds are noisy.

#include <doctest/doctest.h>

#include <random>

#include "simulate/simulation.hpp"

using namespace clsel;

namespace {

constexpr std::uint64_t image_bytes = 16 << 20;
constexpr std::uint64_t image_groups = 16384;

// Devices of one kind. Each runs at half its speed in a quarter of all spells of 20 ms.
std::vector<SimulatedDevice> noisy_peers(double launch_seconds, unsigned seed) {
  const double item_seconds = launch_seconds / (256 * image_groups);
  std::vector<SimulatedDevice> devices;
  for (unsigned rank = 0; rank < 8; ++rank) {
    SimulatedDevice& simulated = devices.emplace_back(simulated_device(rank, item_seconds, static_cast<int>(rank)));
    simulated.device.facts.name = "peer";
    simulated.item_seconds = [=](double now) {
      std::seed_seq spell{seed, rank, static_cast<unsigned>(now / 0.02)};
      return std::mt19937(spell)() % 4 == 0 ? 2 * item_seconds : item_seconds;
    };
  }
  return devices;
}

NdRange line_of(std::uint64_t groups) { return {1, {256 * groups, 1, 1}, {256, 1, 1}, {}, 0}; }

BufferArgument sliced(BufferRef buffer, Access access, std::uint64_t groups) {
  return {.buffer = buffer, .access = access, .slice = image_bytes / groups / 256};
}

struct Steps {
  double seconds = 0;
  std::uint64_t split = 0;
  KernelHistory history;
};

// The program waits after each step. A chunk takes 150 µs longer than its work, and each event costs the head as much.
Steps waiting_steps(std::size_t ranks, double step_seconds, int steps, KernelHistory history = {}) {
  constexpr double latency_seconds = 150e-6;
  std::vector<SimulatedDevice> devices = noisy_peers(step_seconds, 0);
  devices.resize(ranks);
  for (SimulatedDevice& device : devices) {
    device.item_seconds = [=](double) { return step_seconds / (256 * image_groups); };
    device.device.link.bytes_per_second *= 1000;
  }
  Simulation simulation(std::move(devices), {});
  simulation.weight = [=](const Launch&, Chunk chunk) {
    return 1 + latency_seconds / step_seconds * image_groups / static_cast<double>(chunk.count);
  };
  simulation.head_clock = [clock = 0.0]() mutable { return clock += latency_seconds; };
  const BufferRef image = simulation.add_buffer(image_bytes);
  const KernelId kernel = simulation.add_kernel(1, std::move(history));
  for (int step = 0; step < steps; ++step) {
    simulation.launch({kernel, line_of(image_groups), {sliced(image, Access::update, image_groups)}});
    simulation.run();
  }
  const Summary summary = simulation.engine().summary();
  return {summary.seconds, summary.launches_split, simulation.engine().kernel(kernel).history()};
}

}  // namespace

TEST_CASE("launches whose parts are mostly latency go back to one device, and the next run starts there") {
  const Steps alone = waiting_steps(1, 600e-6, 5000);
  const Steps first = waiting_steps(8, 600e-6, 5000);
  CHECK(first.split > 0);
  CHECK(first.split < 250);
  // Most of the loss is the first trials'. A split step takes 1.6 times as long as a whole one.
  CHECK(first.seconds < 1.15 * alone.seconds);
  CHECK(waiting_steps(8, 600e-6, 5000, first.history).split == 0);

  KernelHistory history = first.history;
  int runs = 0;
  for (Steps run; run.split == 0 && runs < 20; ++runs) history = (run = waiting_steps(8, 600e-6, 500, history)).history;
  CHECK(runs < 20);
}

TEST_CASE("splits that are wasteful but still the fastest way are kept") {
  const Steps spread = waiting_steps(8, 6e-3, 2000);
  CHECK(spread.split > 1900);
  CHECK(spread.seconds < 0.45 * waiting_steps(1, 6e-3, 2000).seconds);
}

TEST_CASE("neither noise nor a short kernel between long ones moves the data of equal devices") {
  constexpr int steps = 100;
  constexpr double launch_seconds = 0.04;
  for (unsigned seed = 0; seed < 5; ++seed) {
    INFO("seed ", seed);
    Simulation simulation(noisy_peers(launch_seconds, seed), {});
    const BufferRef image = simulation.add_buffer(image_bytes);
    const BufferRef sums = simulation.add_buffer(image_bytes);
    const KernelId prepare = simulation.add_kernel(2);
    const KernelId gather = simulation.add_kernel(1);
    const KernelId update = simulation.add_kernel(1);
    for (int step = 0; step < steps; ++step) {
      simulation.launch({prepare,
                         line_of(image_groups),
                         {sliced(image, Access::read, image_groups), sliced(sums, Access::update, image_groups)}});
      simulation.run();
      simulation.launch({gather, line_of(64), {sliced(sums, Access::update, 64)}});
      simulation.run();
      simulation.launch({update, line_of(image_groups), {sliced(image, Access::update, image_groups)}});
      simulation.run();
    }
    const Summary summary = simulation.engine().summary();
    CHECK(summary.bytes_moved < 20 * image_bytes);
    // An even split nearly always waits for a device at half speed.
    CHECK(summary.seconds < 1.25 * steps * 2 * (2 * launch_seconds / 8));
  }
}

TEST_CASE("the first launches of a compute-bound kernel do not count on its work being even") {
  constexpr double launch_seconds = 0.7;
  std::vector<SimulatedDevice> devices = noisy_peers(launch_seconds, 0);
  for (SimulatedDevice& device : devices)
    device.item_seconds = [](double) { return launch_seconds / (256 * image_groups); };
  Simulation simulation(std::move(devices), {});
  // It grows from nothing to twice the mean.
  simulation.weight = [](const Launch&, Chunk chunk) {
    return static_cast<double>(chunk.first + chunk.end()) / image_groups;
  };
  const BufferArgument out{
      .buffer = simulation.add_buffer(image_groups * 64), .access = Access::update, .group_slice = 64};
  const KernelId kernel = simulation.add_kernel(1);
  const auto seconds_of = [&](int launches) {
    const double before = simulation.engine().summary().seconds;
    for (int i = 0; i < launches; ++i) {
      simulation.launch({kernel, line_of(image_groups), {out}});
      simulation.run();
    }
    return (simulation.engine().summary().seconds - before) / launches;
  };
  seconds_of(2);
  CHECK(seconds_of(3) < launch_seconds / 7);
}

TEST_CASE("a peer whose part of a launch was light does not get the whole launches") {
  std::vector<SimulatedDevice> devices = noisy_peers(1, 0);
  devices.resize(2);
  constexpr double launch_seconds = 0.02;
  for (SimulatedDevice& device : devices)
    device.item_seconds = [](double) { return launch_seconds / (256 * image_groups); };
  Simulation simulation(std::move(devices), {});
  // It falls from twice the mean to nothing.
  simulation.weight = [](const Launch&, Chunk chunk) {
    return 2 - static_cast<double>(chunk.first + chunk.end()) / image_groups;
  };
  BufferArgument out{.buffer = simulation.add_buffer(image_groups), .access = Access::update, .group_slice = 1};
  const KernelId kernel = simulation.add_kernel(1);
  const auto remote_chunks_after = [&](int launches) {
    for (int i = 0; i < launches; ++i) {
      simulation.launch({kernel, line_of(image_groups), {out}});
      simulation.run();
    }
    return simulation.engine().summary().devices[1].chunks;
  };
  const std::uint64_t before = remote_chunks_after(30);
  REQUIRE(before >= 30);
  out.group_slice = 0;
  CHECK(remote_chunks_after(30) == before);
}

TEST_CASE("a new kernel whose private copies would be large is timed whole") {
  Simulation simulation(noisy_peers(1, 0), {});
  const BufferArgument target{.buffer = simulation.add_buffer(16 * image_bytes), .access = Access::merge, .unit = 4};
  Launch launch{simulation.add_kernel(1), line_of(64), {target}};
  std::get<BufferArgument>(launch.arguments[0]).access = Access::inferred;
  launch.pieces = {target};
  REQUIRE(reasons_whole(launch).empty());
  simulation.launch(launch);
  simulation.run();
  CHECK(simulation.engine().summary().launches == 1);
  CHECK(simulation.engine().summary().launches_split == 0);
}

TEST_CASE("kernels that share a buffer come to share one partition") {
  constexpr int steps = 200;
  for (unsigned seed = 0; seed < 4; ++seed) {
    Simulation simulation(noisy_peers(0.2, seed), {});
    const BufferRef matrix = simulation.add_buffer(4 * image_bytes);
    const BufferRef solution = simulation.add_buffer(image_bytes);
    const BufferRef direction = simulation.add_buffer(image_bytes);
    const KernelId advance = simulation.add_kernel(2);
    const KernelId multiply = simulation.add_kernel(2);
    for (int step = 0; step < steps; ++step) {
      simulation.launch(
          {advance,
           line_of(image_groups),
           {sliced(solution, Access::update, image_groups), sliced(direction, Access::read, image_groups)}});
      simulation.launch(
          {multiply,
           line_of(image_groups),
           {sliced(matrix, Access::read, image_groups / 4), sliced(direction, Access::update, image_groups)}});
    }
    simulation.run();
    const Summary summary = simulation.engine().summary();
    CHECK(summary.launches_split > 3 * steps / 2);
    // With a partition for each kernel, it is about 160 times.
    CHECK(summary.bytes_moved < 80 * image_bytes);
  }
}
