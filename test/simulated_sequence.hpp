#pragma once

// A random sequence on a random simulated cluster.

#include "sequences.hpp"
#include "simulate/simulation.hpp"

namespace sequences {

// Now and then the table is large enough to be broadcast.
inline Shape random_shape(std::mt19937& random) {
  return {static_cast<std::uint32_t>(group * (24 + random() % 40)), static_cast<std::uint32_t>(1 + random() % 40),
          random() % 16 == 0 ? 300'000U : 100U};
}

/// The first device can hold everything. Of the others, some hold a few arrays, and some not even one.
inline std::vector<SimulatedDevice> random_devices(std::mt19937& random, const Shape& shape) {
  std::vector<SimulatedDevice> devices;
  for (std::size_t count = 1 + random() % 5; devices.size() < count;) {
    const double item_seconds = std::pow(10, -3.0 - static_cast<double>(random() % 30) / 10);
    SimulatedDevice& made = devices.emplace_back(
        simulated_device(devices.size(), item_seconds, static_cast<std::int32_t>(random() % 4), 1e8));
    DeviceFacts& facts = made.device.facts;
    facts.type = random() % 2 == 0 ? DeviceType::cpu : DeviceType::gpu;
    made.build_seconds = random() % 4 == 0 ? 0.05 : 0;
    if (devices.size() == 1 || random() % 2 == 0) continue;
    facts.max_allocation_bytes = 8192 + shape.count() * (1 + random() % 8);
    facts.memory_bytes = 65536 + shape.count() * (1 + random() % 12);
  }
  return devices;
}

struct Verdict {
  bool right = false;
  std::string failure;
  Summary summary;
};

class SimulatedRuntime final : public Runtime {
 public:
  SimulatedRuntime(Simulation& simulation, std::mt19937& random, bool distributes)
      : simulation_(simulation), random_(random), distributes_(distributes) {}

  BufferRef add_buffer(std::uint64_t bytes, bool blank) override { return simulation_.add_buffer(bytes, blank); }
  std::optional<BufferRef> add_distributed(std::uint64_t bytes) override {
    if (!distributes_ || random_() % 4 == 0) return std::nullopt;
    const auto device = static_cast<Home>(random_() % simulation_.engine().devices().size());
    return simulation_.add_buffer(bytes, true, random_() % 4 == 0 ? device : Home::spread);
  }
  void release(BufferRef buffer) override { simulation_.submit(Release{buffer}); }
  std::uint32_t* words(BufferRef buffer) override {
    return reinterpret_cast<std::uint32_t*>(simulation_.program(buffer).data());
  }
  void run(HostTask task) override { simulation_.submit(std::make_shared<const HostTask>(std::move(task))); }

  void launch(const Launch& launch) override {
    simulation_.launch(launch);
    // The program is sometimes slower than the devices.
    auto events = random_() % 4 == 0 ? random_() % 200 : 0;
    simulation_.run_until([&] { return events-- == 0 || simulation_.engine().idle(); });
  }

  void wait() override {
    if (!simulation_.run()) throw std::logic_error("the engine has stalled");
    // What hung devices and cut links have held back arrives too, when it is long out of date.
    if (random_() % 8 == 0) simulation_.run_until([] { return false; });
    if (const ErrorPtr& failure = simulation_.engine().failure()) throw Error(*failure);
  }

 private:
  Simulation& simulation_;
  std::mt19937& random_;
  bool distributes_;
};

inline Verdict simulate(std::vector<SimulatedDevice> devices, const Shape& shape, std::mt19937& random,
                        EngineOptions options = {}, bool distributes = false) {
  options.scheduler = static_cast<Scheduler>(random() % 5 % 4);
  options.chunks = random() % 4 == 0 ? random() % 20 : 0;
  Simulation simulation(std::move(devices), options, compute);
  std::vector<KernelId> kernels;
  while (kernels.size() < kinds) kernels.push_back(simulation.add_kernel(parameter_count));
  SimulatedRuntime runtime(simulation, random, distributes);
  Verdict verdict;
  try {
    verdict.right = Sequence(runtime, shape, kernels, random).run(16);
  } catch (const Error& error) {
    verdict.failure = error.what();
  }
  verdict.summary = simulation.engine().summary();
  return verdict;
}

}  // namespace sequences
