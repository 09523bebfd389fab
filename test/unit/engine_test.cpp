// The engine and its policies under virtual time, so none of these figures depends on the machine.

#include <random>

#include "refusal.hpp"
#include "simulate/simulation.hpp"

using namespace clsel;

namespace {

constexpr std::uint64_t layers = 8192;
constexpr std::uint64_t items = layers * 64;
// A device with this time for an item takes one second for the launch.
constexpr double unit = 1.0 / items;

struct Scenario {
  std::vector<SimulatedDevice> devices;
  Scheduler scheduler = Scheduler::adaptive;
  std::uint64_t bytes_per_item = 1;
  std::uint64_t shared_bytes = 1;
  std::function<double(Chunk)> weight = [](Chunk) { return 1.0; };
  int launches = 1;

  Summary run(std::vector<TraceEntry>* trace = nullptr) const {
    Simulation simulation(devices, {.scheduler = scheduler, .trace = true});
    simulation.weight = [this](const Launch&, Chunk chunk) { return weight(chunk); };
    const BufferRef table = simulation.add_buffer(shared_bytes);
    const BufferRef data = simulation.add_buffer(items * bytes_per_item);
    const KernelId kernel = simulation.add_kernel(2);
    for (int i = 0; i < launches; ++i) {
      simulation.launch({kernel,
                         {1, {items, 1, 1}, {64, 1, 1}, {}, 0},
                         {BufferArgument{.buffer = table, .access = Access::read},
                          BufferArgument{.buffer = data, .access = Access::update, .slice = bytes_per_item}}});
    }
    simulation.read(data);
    simulation.run();
    if (simulation.engine().failure()) throw Error(*simulation.engine().failure());
    REQUIRE(simulation.engine().idle());
    if (trace != nullptr) *trace = simulation.engine().trace();
    return simulation.engine().summary();
  }

  Scenario with(Scheduler other) const {
    Scenario copy = *this;
    copy.scheduler = other;
    return copy;
  }
};

// Each takes so many seconds for the launch. The first is local.
std::vector<SimulatedDevice> taking(const std::vector<double>& seconds, double link_rate = 1e10) {
  std::vector<SimulatedDevice> devices;
  devices.reserve(seconds.size());
  for (const double time : seconds)
    devices.push_back(
        simulated_device(devices.size(), time * unit, static_cast<std::int32_t>(devices.size()), link_rate));
  return devices;
}

std::ptrdiff_t started(const Summary& summary) {
  return std::ranges::count_if(summary.devices, [](const DeviceSummary& device) { return device.chunks > 0; });
}

}  // namespace

TEST_CASE("adaptive comes close to the sum of unequal devices, and predicts its time") {
  const Summary summary = Scenario{taking({2, 4, 4, 8})}.run();
  CHECK(summary.seconds * (1 / 2.0 + 2 / 4.0 + 1 / 8.0) < 1.02);
  CHECK(summary.predicted_seconds == doctest::Approx(summary.seconds).epsilon(0.01));
}

TEST_CASE("adaptive copes with work that is cheap at both ends and heavy in the middle") {
  Scenario scenario{taking({1, 5})};
  scenario.weight = [](Chunk chunk) {
    const ByteRange heavy = intersect(ByteRange{chunk.first, chunk.end()}, ByteRange{3 * layers / 8, 5 * layers / 8});
    return 0.01 + 3.96 * static_cast<double>(heavy.size()) / static_cast<double>(chunk.count);
  };
  CHECK(scenario.run().seconds * 1.2 < 1.04);
}

TEST_CASE("adaptive shifts work away from a device that slows down") {
  Scenario scenario{taking({2, 2})};
  scenario.devices[0].item_seconds = [](double now) { return (now < 0.5 ? 2 : 20) * unit; };
  CHECK(scenario.run().seconds < 1.05 * (0.5 + 0.5 / 0.55));
}

TEST_CASE("a device that is 300 times slower does no harm, even if the probe liked it") {
  Scenario scenario{taking({1, 300})};
  CHECK(started(scenario.run()) == 1);
  scenario.devices[1].device.profile = scenario.devices[0].device.profile;
  CHECK(scenario.run().seconds < 1.02);
}

TEST_CASE("a device that the probe underrates is found") {
  Scenario scenario{taking({10, 10})};
  scenario.devices[1].device.profile.t_kernel *= 100;
  scenario.devices[1].build_seconds = 0.3;
  CHECK(scenario.run().seconds < 5.5);
}

TEST_CASE("of CPU devices on the same cores, the faster one does the work") {
  Scenario scenario{{simulated_device(0, unit, 0), simulated_device(1, 3 * unit, 0)}};
  scenario.devices[1].device.facts.cores = {0};
  CHECK(scenario.run().seconds < 1.03);
  CHECK(scenario.with(Scheduler::greedy).run().seconds > 1.3);
  std::swap(scenario.devices[0].item_seconds, scenario.devices[1].item_seconds);
  CHECK(scenario.run().seconds < 1.2);
}

TEST_CASE("repeated short launches find the faster of two devices that share cores, whatever the probe said") {
  Scenario scenario{{simulated_device(0, 0.2 * unit, 0), simulated_device(1, 0.08 * unit, 0)}};
  scenario.devices[1].device.facts.cores = {0};
  scenario.devices[1].device.profile.t_kernel *= 12;
  scenario.launches = 40;
  CHECK(scenario.run().seconds < 5 * 0.2 + 35 * 0.0801);
}

TEST_CASE("behind a slow link, adaptive starts fewer nodes than greedy and wins") {
  Scenario scenario{taking(std::vector<double>(12, 2), 125e6)};
  scenario.shared_bytes = 512 << 20;
  const Summary adaptive = scenario.run();
  const Summary greedy = scenario.with(Scheduler::greedy).run();
  CHECK(started(adaptive) < started(greedy));
  CHECK(adaptive.seconds < 0.5 * greedy.seconds);
  CHECK(adaptive.predicted_seconds == doctest::Approx(adaptive.seconds).epsilon(0.03));
}

TEST_CASE("what all ranks need leaves the head once, and the forecast knows it") {
  for (const std::size_t ranks : {12, 60}) {
    Scenario scenario{taking(std::vector<double>(ranks, 40), 125e6)};
    scenario.shared_bytes = 125'000'000;
    const Summary summary = scenario.run();
    CHECK(started(summary) == ranks);
    CHECK(summary.bytes_between_ranks == (ranks - 2) * scenario.shared_bytes);
    CHECK(summary.seconds < 40.0 / static_cast<double>(ranks) + (ranks == 12 ? 1.5 : 2.8));
    CHECK(summary.predicted_seconds == doctest::Approx(summary.seconds).epsilon(0.06));
  }
}

TEST_CASE("short launches stay on one device, and soon without a trial") {
  Scenario scenario{taking({1e-4, 1e-4})};
  scenario.launches = 100;
  const Summary summary = scenario.run();
  CHECK(summary.launches_split == 0);
  CHECK(summary.devices[0].chunks < 2 * summary.launches);
  CHECK(summary.bytes_moved == 0);
}

TEST_CASE("no chunk is long enough to trip a watchdog") {
  Scenario scenario{taking({60})};
  scenario.devices[0].device.facts.watchdog = true;
  std::vector<TraceEntry> trace;
  scenario.run(&trace);
  for (const TraceEntry& entry : trace) CHECK(entry.timing.kernel.seconds() < 0.3);
}

TEST_CASE("learned starts even, and then shares by rate") {
  Scenario scenario{taking({1, 3}), Scheduler::learned};
  CHECK(scenario.run().devices[0].work_groups == layers / 2);
  scenario.launches = 2;
  CHECK(scenario.run().devices[0].work_groups - layers / 2 == doctest::Approx(0.75 * layers).epsilon(0.005));
}

TEST_CASE("every layer is accepted exactly once, whatever the policy and whichever devices fail") {
  std::mt19937 random(4);
  for (int round = 0; round < 300; ++round) {
    std::vector<double> seconds(1 + random() % 6);
    for (double& time : seconds) time = static_cast<double>(1 + random() % 1000) / 100;
    Scenario scenario{taking(seconds, 1e8), static_cast<Scheduler>(round % 4), 1 + random() % 8};
    const std::size_t survivor = random() % seconds.size();
    // A remote device's first chunk may start before the read is known, and then has no second copy to spare.
    for (std::size_t i = 0; i < seconds.size(); ++i) {
      if (i != survivor && random() % 2 == 0) scenario.devices[i].failing_instruction = i == 0 ? 1 + random() % 4 : 1;
    }
    INFO("round ", round);
    std::vector<TraceEntry> trace;
    scenario.run(&trace);
    std::vector<int> accepted(layers);
    for (const TraceEntry& entry : trace) {
      for (std::uint64_t layer = entry.chunk.first; layer < entry.chunk.end(); ++layer) ++accepted[layer];
    }
    REQUIRE(std::ranges::count(accepted, 1) == layers);
  }
}

TEST_CASE("when no device is left, the error names the cause") {
  Scenario scenario{taking({1, 1})};
  scenario.devices[0].failing_instruction = 2;
  scenario.devices[1].failing_instruction = 1;
  check_says(refusal([&] { scenario.run(); }), "a simulated fault");
}

TEST_CASE("a compiler is waited for as long as it is not far slower than another") {
  Scenario scenario{{simulated_device(0, unit, 0), simulated_device(1, unit, 1)}, Scheduler::even};
  scenario.devices[0].build_seconds = 30;
  scenario.devices[1].build_seconds = 50;
  CHECK(scenario.run().launches_split == 1);
  scenario.devices[1].build_seconds = 5000;
  const Summary summary = scenario.run();
  CHECK(summary.launches_split == 0);
  check_says(summary.devices[1].note, "still building");
}
