#pragma once

#include <functional>
#include <map>

#include "engine/engine.hpp"
#include "simulate/contents.hpp"

namespace clsel {

/// A device as the engine is told of it, and as it really behaves.
struct SimulatedDevice {
  Device device;
  /// For a work-item of weight 1 in a chunk that starts at the given time.
  std::function<double(double)> item_seconds = [](double) { return 1e-9; };
  double build_seconds = 0;
  enum class Fault : std::uint8_t {
    error,       ///< Before anything is written.
    late_error,  ///< After half of the chunk has run, or half of its bytes have come back.
    death,       ///< Like that, but without a word. The head is told some seconds later.
    hang,        ///< For an hour, after which it goes on.
    cut_link,    ///< What it sends to ranks other than the head arrives an hour late.
    wrong,       ///< Its results have a flipped bit.
  } fault = Fault::error;
  std::uint64_t failing_command = 0;  ///< The first of its answered commands to show the fault, from 1. 0 for none.
};

/// A plausible device whose probe time is proportional to `item_seconds`. Rank 0 is local; any other is a host of its
/// own behind a link with `link_rate` bytes a second.
SimulatedDevice simulated_device(std::size_t number, double item_seconds, std::int32_t rank, double link_rate = 1e9);

/// The real engine under virtual time. Each rank's link carries one long message at a time in each direction. Devices
/// on the same cores slow each other down.
class Simulation {
 public:
  /// With a `kernel`, buffers have contents.
  Simulation(std::vector<SimulatedDevice> devices, EngineOptions options, Contents::Kernel kernel = {});

  /// The mean weight of a chunk's work-items.
  std::function<double(Chunk)> weight = [](Chunk) { return 1.0; };

  BufferRef add_buffer(std::uint64_t bytes);
  /// A kernel that takes any `parameter_count` arguments. Returns once it is built.
  KernelId add_kernel(std::size_t parameter_count, KernelHistory history = {});
  void launch(Launch launch);
  void read(BufferRef buffer);
  /// Runs until the program may use the bytes, and returns the head's whole buffer.
  std::span<std::byte> access(const HostAccess& access);
  /// Runs until all operations are over.
  void run();

  Engine& engine() { return engine_; }

 private:
  struct State {
    double free_at = 0;
    double ordered_at = 0;
    double answered_at = 0;
    std::uint64_t commands = 0;
    bool abandoned = false;
  };
  struct Link {
    double out_free = 0;
    double in_free = 0;
  };

  void carry_out(Order order);
  void begin(DeviceId device, const Command& command);
  ChunkTiming work(DeviceId device, const Run& run, double arrival);
  bool shows(DeviceId device, SimulatedDevice::Fault fault) const;
  bool breaks(DeviceId device, const Command& command);
  void run_until(const std::function<bool()>& done);
  void pass_on(DeviceId device, const Fetch& fetch, std::string bytes);
  double over_link(DeviceId device, std::int32_t from, std::int32_t to, std::uint64_t bytes);
  void answer(DeviceId device, Event event, std::string bytes = {});
  std::int32_t rank_of(DeviceId device) const { return devices_[index(device)].device.facts.rank; }

  std::vector<SimulatedDevice> devices_;
  std::vector<State> states_;
  std::vector<CoreUse> cores_;
  std::map<std::size_t, std::vector<std::size_t>> pools_;
  std::map<std::string, DeviceId> ids_;
  std::map<std::int32_t, Link> links_;
  Engine engine_;
  std::unique_ptr<Contents> contents_;
  std::map<KernelId, std::size_t> parameter_counts_;
  std::multimap<double, std::function<void()>> agenda_;
  std::set<AttemptId> cancelled_;
  double now_ = 0;
  double next_tick_ = 0;
  std::uint64_t last_id_ = 0;
};

}  // namespace clsel
