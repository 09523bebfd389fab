// Seeded fault schedules. CLSEL_FAULT_SCHEDULES sets their number.

#include <cstdlib>

#include "refusal.hpp"
#include "simulated_sequence.hpp"

using namespace clsel;
using Kind = SimulatedDevice::Fault;

namespace {

unsigned schedules() {
  const char* given = std::getenv("CLSEL_FAULT_SCHEDULES");
  return given != nullptr ? static_cast<unsigned>(std::stoul(given)) : 1000;
}

// One launch of about a second on each of the devices, of which the last layers are `skew` times as heavy.
Summary one_launch(std::vector<SimulatedDevice> devices, Scheduler scheduler, double skew) {
  Simulation simulation(std::move(devices), {.scheduler = scheduler});
  simulation.weight = [skew](const Launch&, Chunk chunk) {
    return 1 + (skew - 1) *
                   static_cast<double>(intersect(ByteRange{chunk.first, chunk.end()}, ByteRange{512, 1024}).size()) /
                   static_cast<double>(chunk.count);
  };
  const BufferRef data = simulation.add_buffer(1024);
  simulation.launch({simulation.add_kernel(1),
                     {1, {1024, 1, 1}, {1, 1, 1}, {}, 0},
                     {BufferArgument{.buffer = data, .access = Access::update, .slice = 1}}});
  simulation.read(data);
  simulation.run();
  REQUIRE(!simulation.engine().failure());
  return simulation.engine().summary();
}

}  // namespace

TEST_CASE("whatever fails, the result is exact, or no device is left") {
  std::uint64_t replayed = 0;
  std::uint64_t survived = 0;
  for (unsigned seed = 0; seed < schedules(); ++seed) {
    INFO("seed ", seed);
    std::mt19937 random(seed);
    const sequences::Shape shape = sequences::random_shape(random);
    std::vector<SimulatedDevice> devices = sequences::random_devices(random, shape);
    // Only a device that can hold everything is sure to finish alone.
    const bool first_lasts = random() % 4 != 0;
    if (first_lasts) std::swap(devices[0].device.profile, devices.back().device.profile);
    for (std::size_t i = first_lasts ? 1 : 0; i < devices.size(); ++i) {
      devices[i].fault = static_cast<Kind>(random() % 5);
      const std::int32_t rank = devices[i].device.facts.rank;
      if (devices[i].fault == Kind::death && (rank == 0 || (first_lasts && rank == devices[0].device.facts.rank)))
        devices[i].fault = Kind::late_error;
      const std::uint64_t latest = random() % 2 == 0 ? 6 : 80;
      devices[i].failing_instruction = random() % 4 == 0 ? 0 : 1 + random() % latest;
    }
    const sequences::Verdict verdict = sequences::simulate(devices, shape, random);
    if (!verdict.right) {
      REQUIRE_MESSAGE(!first_lasts, verdict.failure);
      REQUIRE_MESSAGE(verdict.failure.find("no device is left") != std::string::npos, "[", verdict.failure, "]");
      REQUIRE_MESSAGE(verdict.failure.find("(device-0)") != std::string::npos, verdict.failure);
    }
    replayed += verdict.summary.launches_replayed > 0 ? 1 : 0;
    survived += verdict.right && std::ranges::any_of(verdict.summary.devices, &DeviceSummary::failed) ? 1 : 0;
  }
  CHECK(replayed > schedules() / 10);
  CHECK(survived > schedules() / 4);
}

TEST_CASE("distributed buffers outlive any faults with a shared folder, and any one rank without") {
  std::uint64_t restored = 0;
  for (unsigned seed = 0; seed < schedules() / 2; ++seed) {
    INFO("seed ", seed);
    std::mt19937 random(seed);
    sequences::Shape shape = sequences::random_shape(random);
    shape.table_words = 100;
    std::vector<SimulatedDevice> devices = sequences::random_devices(random, shape);
    const EngineOptions options{.piece_bytes = std::uint64_t{1024} << random() % 8,
                                .shared_folder = seed % 2 == 0 ? "shared" : ""};
    bool may_die = true;
    for (std::size_t i = 1; i < devices.size(); ++i) {
      SimulatedDevice& device = devices[i];
      device.fault = static_cast<Kind>(random() % 5);
      const std::int32_t rank = device.device.facts.rank;
      if (device.fault == Kind::death &&
          (rank == 0 || rank == devices[0].device.facts.rank || !std::exchange(may_die, seed % 2 == 0)))
        device.fault = Kind::late_error;
      device.failing_instruction = random() % 4 == 0 ? 0 : 1 + random() % 60;
    }
    const sequences::Verdict verdict = sequences::simulate(devices, shape, random, options, true);
    REQUIRE_MESSAGE(verdict.right, "[", verdict.failure, "]");
    restored += verdict.summary.checkpoints > 0 && verdict.summary.launches_replayed > 0 ? 1 : 0;
  }
  CHECK(restored > schedules() / 20);
}

TEST_CASE("a device with wrong results is outvoted, and nothing of its work remains") {
  for (unsigned seed = 0; seed < schedules() / 10; ++seed) {
    INFO("seed ", seed);
    std::mt19937 random(seed);
    std::vector<SimulatedDevice> devices;
    for (int i = 0; i < 4; ++i)
      devices.push_back(simulated_device(i, i == 0 ? 1e-5 : 1e-4, static_cast<std::int32_t>(i * random() % 3)));
    const std::size_t liar = 1 + random() % 3;
    devices[liar].fault = Kind::wrong;
    devices[liar].failing_instruction = 1;
    const sequences::Verdict verdict =
        sequences::simulate(devices, sequences::random_shape(random), random, {.spot_share = 0.3});
    REQUIRE_MESSAGE(verdict.right, verdict.failure);
    for (std::size_t i = 0; i < devices.size(); ++i) REQUIRE((!verdict.summary.devices[i].failed || i == liar));
    REQUIRE(verdict.summary.devices[liar].work_groups == 0);
  }
}

TEST_CASE("a launch that draws tickets runs again only if the program has seen none of its results") {
  for (const auto& variant : {std::pair(true, true), {true, false}, {false, true}}) {
    const bool tickets = variant.first;
    const bool seen = variant.second;
    INFO("tickets ", tickets, ", seen ", seen);
    Simulation simulation({simulated_device(0, 1e-6, 0), simulated_device(1, 1e-6, 1)}, {.scheduler = Scheduler::even});
    const BufferRef data = simulation.add_buffer(1024);
    Launch launch{simulation.add_kernel(1),
                  {1, {1024, 1, 1}, {1, 1, 1}, {}, 0},
                  {BufferArgument{.buffer = data, .access = Access::update, .slice = 1}}};
    launch.findings = std::make_shared<const Launch::Findings>(Launch::Findings{.draws_tickets = tickets});
    simulation.launch(launch);
    simulation.launch(launch);
    if (seen) simulation.submit(std::make_shared<const HostTask>(HostTask{{{{data, {0, 4}}, true, false}}}));
    REQUIRE(simulation.run());
    simulation.kill(1);
    simulation.read(data);
    simulation.run();
    CHECK((simulation.engine().failure() != nullptr) == (tickets && seen));
    CHECK(simulation.engine().summary().launches_replayed == (tickets && seen ? 0 : 2));
  }
}

TEST_CASE("a hung device is given up soon, and one with heavy layers is not") {
  for (const Scheduler scheduler : {Scheduler::adaptive, Scheduler::even, Scheduler::greedy}) {
    for (const std::size_t hung : {0, 1}) {
      INFO(std::string(name_of(scheduler)), ", device ", hung);
      std::vector devices{simulated_device(0, 2e-4, 0), simulated_device(1, 2e-4, 1)};
      CHECK(std::ranges::none_of(one_launch(devices, scheduler, 5000).devices, &DeviceSummary::failed));
      devices[hung].fault = Kind::hang;
      devices[hung].failing_instruction = 1;
      const Summary summary = one_launch(devices, scheduler, 1);
      check_says(summary.devices[hung].note, "it hung");
      CHECK(summary.seconds < 20);
      CHECK(summary.devices[1 - hung].work_groups == 1024);
    }
  }
}

TEST_CASE("no device is dropped when a kernel's later launches take a thousand times longer") {
  Simulation simulation({simulated_device(0, 1e-4, 0), simulated_device(1, 1e-4, 1)}, {});
  const BufferRef data = simulation.add_buffer(1024);
  const KernelId kernel = simulation.add_kernel(1);
  for (const double weight : {1.0, 1000.0}) {
    simulation.weight = [weight](const Launch&, Chunk) { return weight; };
    for (int i = 0; i < 10; ++i) {
      simulation.launch({kernel,
                         {1, {1024, 1, 1}, {1, 1, 1}, {}, 0},
                         {BufferArgument{.buffer = data, .access = Access::update, .slice = 1}}});
    }
    simulation.read(data);
    REQUIRE(simulation.run());
  }
  CHECK(!simulation.engine().failure());
  CHECK(std::ranges::none_of(simulation.engine().summary().devices, &DeviceSummary::failed));
}
