#pragma once

#include <span>

#include "memory/allocations.hpp"
#include "memory/memory_table.hpp"
#include "schedule/kernel_state.hpp"
#include "schedule/policy.hpp"

namespace clsel {

/// Predicts what kernels and copies take, given where the data lies and what earlier launches have shown. Its constants
/// are those of model/tuning.hpp.
class CostModel {
 public:
  /// A part of a launch, and the device that would run it.
  struct Part {
    DeviceId device{};
    Chunk chunk;
    const AllocationPlan* plan = nullptr;
  };

  CostModel(const EngineOptions& options, const DeviceTable& devices, const MemoryTable& table,
            const Allocations& allocations)
      : options_(options), devices_(devices), table_(table), allocations_(allocations) {}

  /// What any chunk costs the device.
  double launch_seconds(DeviceId device) const;
  /// From the head to the device's executor and back.
  double round_trip_seconds(DeviceId device) const { return devices_[devices_[device].executor].link.latency_seconds; }
  /// Between the device and its executor's RAM.
  double copy_bytes_per_second(DeviceId device, bool pinned) const;
  /// Between a memory and the head's.
  double bytes_per_second(MemoryId memory) const;
  /// The driver's compiler at the kernel's first chunk on the device.
  double compile_seconds(const KernelState& kernel, DeviceId device) const;
  /// How many times as long as on `other` the kernel takes on `device`: as timed, else by the probe.
  double ratio(const KernelState& kernel, DeviceId device, DeviceId other) const;
  /// The whole launch's kernel time. 0 if the kernel has been timed nowhere.
  double kernel_seconds(const Launch& launch, const KernelState& kernel, DeviceId device) const;
  /// The fewest layers that fill the device.
  std::uint64_t fill_layers(const Launch& launch, DeviceId device) const;

  /// Until the parts have the inputs that they lack. Links and buses work side by side.
  double input_seconds(const Launch& launch, std::span<const Part> parts) const;

  /// What private copies add to a launch that each of the devices has one chunk of.
  double sharing_seconds(const Launch& launch, std::span<const DeviceId> devices) const;

  /// What the rows of strided footprints add to a launch in so many parts.
  static double tracking_seconds(const Launch& launch, std::size_t parts);

  /// Tells a policy what the layers of a part would cost. Unless the launch may be `cut`, they count as one layer.
  Candidate describe(const Launch& launch, const KernelState& kernel, const Part& part, bool cut) const;

  /// Learns from the copies that rode with a Run.
  void record_copies(const Run& run, const ChunkTiming& timing);
  /// What was learned so, as bytes in place of work-items. It is stored like a kernel's history.
  KernelHistory copy_history;
  bool has_timed_copies() const { return !copy_round_.empty(); }

 private:
  struct Traffic;
  Traffic traffic_of(const Launch& launch, const Part& part, bool cut) const;
  std::string copy_key(DeviceId device, bool pinned) const { return devices_[device].key + (pinned ? " pinned" : ""); }

  const EngineOptions& options_;
  const DeviceTable& devices_;
  const MemoryTable& table_;
  const Allocations& allocations_;
  std::map<std::string, Effort> copy_round_;  // Chunks are many and unequal, so several make one round.
};

}  // namespace clsel
