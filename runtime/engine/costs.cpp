#include "engine/costs.hpp"

#include <algorithm>
#include <cmath>

namespace clsel {
namespace {

// For devices that were not probed.
constexpr double usual_copy_rate = 5e9;
constexpr double usual_launch_seconds = 30e-6;
constexpr double usual_start_seconds = 0.3;

constexpr double polling_seconds = 1e-3;
constexpr double gpu_items_per_unit = 1024;
constexpr double most_streamed_bytes = 128 << 20;
constexpr double link_streamed_seconds = 0.02;

double copy_rate(const Device& device) {
  const double plain = device.profile.t_exchange > 0 ? 2 * exchange_bytes / device.profile.t_exchange : usual_copy_rate;
  if (device.facts.type == DeviceType::cpu) return plain;
  return plain * std::min(3.0, std::sqrt(static_cast<double>(staging_threads(device.facts))));
}

double rate_to_head(const Device& device) {
  return device.link.bytes_per_second > 0 ? device.link.bytes_per_second : copy_rate(device);
}

struct Traffic {
  double setup_bytes = 0;  // Whole buffers, needed once.
  double in_bytes = 0;
  double out_bytes = 0;
  double guarded_bytes = 0;
  double fetch_seconds = 0;  // For what must first come back from other devices.
};

Traffic traffic_of(const Launch& launch, DeviceId device, const KernelState& kernel, const Roster& roster,
                   const Memories& memories) {
  Traffic traffic;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    const Footprint bytes = footprint(argument, launch.range, launch.range.whole());
    const MemoryId memory = memories.memory_for(device, argument.buffer.id, kernel.signature().alignment);
    for (const Gap& gap : memories.coherence.gaps({argument.buffer, bytes.needs}, memory)) {
      const auto size = static_cast<double>(gap.range.size());
      if (memory != head_memory) (argument.sliced() ? traffic.in_bytes : traffic.setup_bytes) += size;
      if (gap.source && *gap.source != head_memory) {
        traffic.fetch_seconds += size / rate_to_head(roster[owner_of(*gap.source)].device);
      }
    }
    if (memory == head_memory) {
      traffic.guarded_bytes += static_cast<double>(intersect(bytes.needs, bytes.writes).size());
      return;
    }
    // The head will want again what it holds now; what it left on devices last time will stay there.
    traffic.out_bytes += static_cast<double>(bytes.writes.size());
    for (const Gap& gap : memories.coherence.gaps({argument.buffer, bytes.writes}, head_memory)) {
      traffic.out_bytes -= static_cast<double>(gap.range.size());
    }
  });
  return traffic;
}

std::uint64_t whole_layers(double layers, std::uint64_t most) {
  return static_cast<std::uint64_t>(std::clamp(std::ceil(layers), 1.0, static_cast<double>(most)));
}

}  // namespace

Candidate describe_candidate(const Launch& launch, std::uint64_t layers, DeviceId device, const KernelState& kernel,
                             const Roster& roster, const Memories& memories) {
  const Device& known = roster[device].device;
  const Traffic traffic = traffic_of(launch, device, kernel, roster, memories);
  const bool is_cpu = known.facts.type == DeviceType::cpu;
  const bool remote = known.facts.rank != 0;
  const double per_layer = 1 / static_cast<double>(layers);
  const double moved = traffic.in_bytes + traffic.out_bytes;

  Candidate candidate;
  candidate.device = device;
  candidate.cores = roster[device].cores;
  candidate.driver = known.facts.platform;
  candidate.warm = kernel.has_run_on(device);
  candidate.worth_a_try =
      kernel.learned_rate(device) == 0 && kernel.stage(device) == KernelState::Stage::built && kernel.well_used();
  candidate.overlaps = !is_cpu;
  candidate.watchdog = known.facts.watchdog;
  candidate.prior = known.profile.t_kernel;
  candidate.launch_seconds = known.profile.launch_seconds > 0 ? known.profile.launch_seconds : usual_launch_seconds;
  if (const double rate = kernel.learned_rate(device); rate > 0) {
    candidate.learned_seconds = launch.range.work_items() * per_layer / rate;
  }
  if (kernel.stage(device) != KernelState::Stage::built) {
    candidate.start_seconds = std::max(known.profile.start_seconds, usual_start_seconds);
  }
  candidate.guard_seconds = traffic.guarded_bytes * per_layer / usual_copy_rate;
  candidate.copy_seconds = traffic.fetch_seconds * per_layer;
  if (!is_cpu || !remote) {
    candidate.copy_seconds += moved * per_layer / copy_rate(known);
    candidate.upload_setup_seconds = traffic.setup_bytes / copy_rate(known);
  }

  double streamed_bytes = is_cpu ? 0 : std::clamp(moved / 16, least_streamed_bytes, most_streamed_bytes);
  if (remote) {
    const double rate = known.link.bytes_per_second > 0 ? known.link.bytes_per_second : usual_copy_rate;
    candidate.round_trip_seconds = known.link.latency_seconds + polling_seconds;
    candidate.link_setup_seconds = traffic.setup_bytes / rate;
    // A network carries both directions at once. Within a host, every byte is a copy made by a core.
    const double on_link = known.link.same_host ? moved : std::max(traffic.in_bytes, traffic.out_bytes);
    candidate.link_seconds = on_link * per_layer / rate;
    candidate.link_core_seconds = known.link.same_host && is_cpu ? candidate.link_seconds : 0;
    streamed_bytes = std::clamp(rate * link_streamed_seconds, 256e3, most_streamed_bytes);
  }
  if (streamed_bytes > 0 && moved > streamed_bytes) {
    candidate.stream_layers = whole_layers(streamed_bytes / (moved * per_layer), layers);
  }

  const double items_to_fill = is_cpu ? kernel_threads(known) * static_cast<double>(launch.range.group_size())
                                      : known.facts.compute_units * gpu_items_per_unit;
  const double layer_items = launch.range.work_items() * per_layer;
  candidate.fill_layers = whole_layers(items_to_fill / layer_items, layers);
  candidate.tail_layers =
      std::max(0.0, items_to_fill - static_cast<double>(launch.range.group_size())) / layer_items / 2;
  return candidate;
}

}  // namespace clsel
