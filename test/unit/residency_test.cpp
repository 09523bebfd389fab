// What moves, and what stays where, in simulations whose buffers have contents.

#include "model/reduce.hpp"
#include "refusal.hpp"
#include "simulated_sequence.hpp"

using namespace clsel;

namespace {

constexpr std::uint64_t rows = 4096;
constexpr std::uint64_t row_bytes = 16384;

Summary stencil(std::vector<SimulatedDevice> devices, Scheduler scheduler, int steps) {
  Simulation simulation(std::move(devices), {.scheduler = scheduler});
  std::array buffers{simulation.add_buffer(rows * row_bytes), simulation.add_buffer(rows * row_bytes)};
  const KernelId kernel = simulation.add_kernel(2);
  for (int step = 0; step < steps; ++step) {
    simulation.launch({kernel,
                       {2, {256, rows, 1}, {256, 1, 1}, {}, 1},
                       {BufferArgument{.buffer = buffers[0], .access = Access::read, .slice = row_bytes, .halo = 1},
                        BufferArgument{.buffer = buffers[1], .access = Access::write, .slice = row_bytes}}});
    std::swap(buffers[0], buffers[1]);
  }
  simulation.read(buffers[0]);
  simulation.run();
  REQUIRE(simulation.engine().idle());
  REQUIRE(!simulation.engine().failure());
  return simulation.engine().summary();
}

std::vector<SimulatedDevice> four_ranks(double step_seconds) {
  std::vector<SimulatedDevice> devices;
  for (int rank = 0; rank < 4; ++rank) devices.push_back(simulated_device(rank, step_seconds / (256 * rows), rank));
  return devices;
}

}  // namespace

TEST_CASE("random launches, reads and writes give what one device gives") {
  for (unsigned seed = 0; seed < 400; ++seed) {
    INFO("seed ", seed);
    std::mt19937 random(seed);
    const sequences::Shape shape = sequences::random_shape(random);
    const sequences::Verdict verdict = sequences::simulate(sequences::random_devices(random, shape), shape, random);
    REQUIRE_MESSAGE(verdict.right, verdict.failure);
  }
}

TEST_CASE("an iterated stencil moves its slices once, and then only halos") {
  constexpr int steps = 100;
  // The head's own quarter never moves.
  constexpr double needed = 2 * 0.75 * rows * row_bytes + steps * 6.0 * row_bytes;
  for (const Scheduler scheduler : {Scheduler::adaptive, Scheduler::even, Scheduler::learned, Scheduler::greedy}) {
    for (const double step_seconds : {0.02, 1.0}) {
      INFO(std::string(name_of(scheduler)), ", steps of ", step_seconds);
      const Summary summary = stencil(four_ranks(step_seconds), scheduler, steps);
      CHECK(summary.launches_split >= steps - 3);
      if (scheduler == Scheduler::greedy) continue;
      CHECK(static_cast<double>(summary.bytes_moved) < 1.2 * needed);
      CHECK(summary.bytes_between_ranks >= (steps - 4) * 4 * row_bytes);
      CHECK(summary.seconds < 0.3 * steps * step_seconds + 0.2);
    }
  }
}

TEST_CASE("a partition follows a device that slows down for good") {
  std::vector<SimulatedDevice> devices = four_ranks(0.1);
  devices[2].item_seconds = [](double now) { return (now < 1 ? 0.1 : 0.5) / (256 * rows); };
  // Kept as it was, it would take 0.125 s a step.
  CHECK(stencil(devices, Scheduler::adaptive, 1000).seconds < 1000 * 0.1 / 3.2 * 1.15);
}

TEST_CASE("a device that the probe has misjudged does not hold up a stencil") {
  for (const double step_seconds : {0.0005, 0.002, 0.005, 0.02, 0.2}) {
    for (const double slower : {5, 40, 1000}) {
      for (const int rank : {0, 1}) {
        INFO("steps of ", step_seconds, ", ", slower, " times slower, on rank ", rank);
        const double item_seconds = step_seconds / (256 * rows);
        std::vector devices{simulated_device(0, item_seconds, 0), simulated_device(1, 1.5 * item_seconds, rank, 1e10)};
        devices[1].item_seconds = [=](double) { return slower * item_seconds; };
        const auto ratio = [&](int steps) {
          return stencil(devices, Scheduler::adaptive, steps).seconds /
                 stencil({devices[0]}, Scheduler::adaptive, steps).seconds;
        };
        CHECK(ratio(20) < 1.12);
        CHECK(ratio(300) < 1.02);
      }
    }
  }
}

TEST_CASE("steps that are shorter than a round trip stay on one device") {
  const Summary summary = stencil(four_ranks(1e-4), Scheduler::adaptive, 1000);
  CHECK(summary.bytes_moved == 0);
  CHECK(summary.seconds < 1000 * 1.22e-4);
}

TEST_CASE("a rank that is a little faster gets no short launch that the program waits for") {
  std::vector<SimulatedDevice> devices = four_ranks(4e-4);
  devices.resize(2);
  devices[1] = simulated_device(1, 2.5e-4 / (256 * rows), 1);
  devices[1].device.link = {.latency_seconds = 5e-6, .bytes_per_second = 1e10};
  Simulation simulation(std::move(devices), {});
  const BufferArgument whole{.buffer = simulation.add_buffer(256), .access = Access::update};
  const KernelId kernel = simulation.add_kernel(1);
  for (int step = 0; step < 500; ++step) {
    simulation.launch({kernel, {2, {256, rows, 1}, {256, 1, 1}, {}, 1}, {whole}});
    simulation.run();
  }
  const std::vector<DeviceSummary> tallies = simulation.engine().summary().devices;
  CHECK(tallies[0].work_groups > 450 * rows);
}

TEST_CASE("executors run ahead of the head, so a step costs no round trip") {
  std::vector<SimulatedDevice> devices = four_ranks(4e-3);
  for (SimulatedDevice& simulated : devices) simulated.device.link.latency_seconds *= 10;
  const double further =
      stencil(devices, Scheduler::adaptive, 3000).seconds - stencil(devices, Scheduler::adaptive, 1000).seconds;
  CHECK(further / 2000 < 1.15e-3);
}

TEST_CASE("a stencil stays split though its devices' reports come late") {
  std::vector<SimulatedDevice> devices = four_ranks(1e-3);
  for (SimulatedDevice& simulated : devices) simulated.device.link.bytes_per_second *= 10;
  const std::uint64_t before = stencil(devices, Scheduler::adaptive, 2000).launches_split;
  CHECK(stencil(devices, Scheduler::adaptive, 6000).launches_split - before == 4000);
}

TEST_CASE("arrays that fit no single device stay resident across several") {
  std::vector<SimulatedDevice> devices = four_ranks(0.05);
  for (SimulatedDevice& simulated : devices) {
    simulated.device.facts.type = DeviceType::gpu;
    simulated.device.facts.memory_bytes = simulated.device.facts.max_allocation_bytes = rows * row_bytes * 3 / 4;
  }
  CHECK(stencil(devices, Scheduler::even, 50).bytes_moved < 2.2 * rows * row_bytes);
  CHECK(stencil(devices, Scheduler::adaptive, 50).bytes_moved < 8 * rows * row_bytes);
  CHECK(stencil({devices[0]}, Scheduler::adaptive, 50).bytes_moved > 100 * rows * row_bytes);
}

TEST_CASE("a read that follows a launch rides with all of a GPU's chunks but the first") {
  SimulatedDevice card = simulated_device(0, 1e-12, 0);
  card.device.facts.type = DeviceType::gpu;
  Simulation simulation({card}, {.trace = true});
  const BufferRef out = simulation.add_buffer(rows * row_bytes);
  simulation.launch({simulation.add_kernel(1),
                     {2, {256, rows, 1}, {256, 1, 1}, {}, 1},
                     {BufferArgument{.buffer = out, .access = Access::write, .slice = row_bytes}}});
  simulation.read(out);
  simulation.run();
  const std::vector<TraceEntry>& trace = simulation.engine().trace();
  REQUIRE(trace.size() > 8);
  CHECK(std::ranges::count(trace, 0, &TraceEntry::bytes_down) == 1);
}

TEST_CASE("a launch that cannot fit is refused with the way out") {
  SimulatedDevice small = simulated_device(0, 1e-9, 0);
  small.device.facts.max_allocation_bytes = 1 << 20;
  Simulation simulation({small}, {});
  const BufferRef buffer = simulation.add_buffer(2 << 20);
  const KernelId kernel = simulation.add_kernel(1);
  const auto launch = [&](Access access) {
    return refusal([&] {
      simulation.launch(
          {kernel, {1, {64, 1, 1}, {1, 1, 1}, {}, 0}, {BufferArgument{.buffer = buffer, .access = access}}});
    });
  };
  check_says(launch(Access::read),
             "needs 2.00 MiB in one allocation, and the device has 1.00 MiB; only buffers with a slice");
  check_says(launch(Access::undeclared), "cannot be split");
}

TEST_CASE("reductions start at their identity and combine in the buffer's type") {
  const auto fold = []<class T>(ElementType type, Access access, T a, T b) {
    std::string value = identity(type, access);
    for (const T& next : {a, b})
      combine(std::as_writable_bytes(std::span(value)), std::as_bytes(std::span(&next, 1)), type, access);
    std::memcpy(&a, value.data(), sizeof a);
    return a;
  };
  CHECK(fold(ElementType::int8, Access::sum, std::int8_t{100}, std::int8_t{100}) == -56);
  CHECK(fold(ElementType::int64, Access::max, std::int64_t{-7}, std::int64_t{-9}) == -7);
  CHECK(fold(ElementType::uint32, Access::min, 0xfffffff0U, 0x80000000U) == 0x80000000U);
  CHECK(fold(ElementType::float32, Access::max, -3.0F, NAN) == -3);
  CHECK(fold(ElementType::float64, Access::min, 1e308, HUGE_VAL) == 1e308);
  CHECK(from_half(fold(ElementType::float16, Access::sum, to_half(2048), to_half(3))) == 2052);
  for (std::uint16_t bits = 0; bits <= 0x7c00; ++bits) REQUIRE(to_half(-from_half(bits)) == (bits | 0x8000));
}
