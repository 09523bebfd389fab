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

inline Verdict simulate(std::vector<SimulatedDevice> devices, const Shape& shape, std::mt19937& random,
                        EngineOptions options = {}) {
  options.scheduler = static_cast<Scheduler>(random() % 4);
  options.chunks = random() % 3 == 0 ? random() % 20 : 0;
  Simulation simulation(std::move(devices), options, compute);
  std::vector<BufferRef> buffers;
  for (std::size_t i = 0; i <= bins; ++i) buffers.push_back(simulation.add_buffer(4 * shape.words_of(i)));
  std::vector<KernelId> kernels;
  while (kernels.size() < kinds) kernels.push_back(simulation.add_kernel(parameter_count));
  Engine& engine = simulation.engine();
  const auto launch = [&](const Launch& next) {
    simulation.launch(next);
    if (random() % 4 == 0) simulation.run();
  };
  Verdict verdict;
  try {
    verdict.right = Sequence(shape, buffers, kernels, random).run(12, launch, [&](const HostAccess& access) {
      const std::span<std::byte> bytes = simulation.access(access);
      if (engine.failure()) throw Error(*engine.failure());
      if (engine.completed() != engine.submitted()) throw std::logic_error("the engine has stalled");
      return bytes;
    });
  } catch (const Error& error) {
    verdict.failure = error.what();
  }
  verdict.summary = engine.summary();
  return verdict;
}

}  // namespace sequences
