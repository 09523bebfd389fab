#include "engine/costs.hpp"

#include <algorithm>
#include <cmath>

#include "predict/forecast.hpp"

namespace clsel {
namespace {

// For devices that were not probed.
constexpr double usual_copy_rate = 5e9;
constexpr double usual_launch_seconds = 30e-6;
constexpr double usual_start_seconds = 0.3;

constexpr double polling_seconds = 1e-3;
constexpr double gpu_items_per_unit = 1024;
constexpr double most_streamed_bytes = 128 << 20;
constexpr double pinned_streamed_bytes = 32 << 20;
constexpr double most_guarded_bytes = 64 << 20;
constexpr double combine_rate = 1e9;
constexpr double tree_cost = 2;
constexpr double link_streamed_seconds = 0.02;

double copy_rate(const Device& device) {
  const double plain = device.profile.t_exchange > 0 ? 2 * exchange_bytes / device.profile.t_exchange : usual_copy_rate;
  if (device.facts.type == DeviceType::cpu) return plain;
  return plain * std::min(3.0, std::sqrt(static_cast<double>(staging_threads(device.facts))));
}

struct Traffic {
  double setup_bytes = 0;  // Whole buffers, needed once.
  double in_bytes = 0;
  double out_bytes = 0;
  double staged_bytes = 0;   // Those of the last two that are not pinned.
  double sliced_bytes = 0;   // Inputs that a device with memory of its own must hold.
  double partial_bytes = 0;  // For each chunk.
  double guarded_bytes = 0;
  double copied_bytes = 0;   // That the head holds twice while their chunk is under way.
  double fetch_seconds = 0;  // For what must first come back from other devices.
};

Traffic traffic_of(const Launch& launch, Chunk part, bool cut, DeviceId device, const Lodgings& lodgings,
                   const Roster& roster, const Memories& memories) {
  Traffic traffic;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (cut && argument.shares_result()) {
      traffic.partial_bytes += static_cast<double>(argument.buffer.bytes);
      return;
    }
    const Footprint bytes = footprint(argument, launch.range, part);
    if (roster.options.spot_share > 0) traffic.copied_bytes += 2 * static_cast<double>(bytes.writes.size());
    const Place& place = lodgings.places[position_of(lodgings.places, argument.buffer.id)];
    const MemoryId memory = memories.memory_at(device, place);
    double in = 0;
    for (const Gap& gap : memories.coherence.gaps({argument.buffer, bytes.needs}, memory)) {
      const auto size = static_cast<double>(gap.range.size());
      in += size;
      if (gap.source && *gap.source != head_memory)
        traffic.fetch_seconds += size / rate_to_head(roster[owner_of(*gap.source)].device);
    }
    auto out = static_cast<double>(bytes.writes.size());
    if (place.lodging == Lodging::passing) {
      in = static_cast<double>(bytes.needs.size());
    } else if (memory == head_memory) {
      traffic.guarded_bytes += static_cast<double>(intersect(bytes.needs, bytes.writes).size());
      traffic.copied_bytes += static_cast<double>(intersect(bytes.needs, bytes.writes).size());
      return;
    } else {
      // The head will want again what it holds now; what it left on devices last time will stay there.
      for (const Gap& gap : memories.coherence.gaps({argument.buffer, bytes.writes}, head_memory))
        out -= static_cast<double>(gap.range.size());
    }
    (argument.sliced() ? traffic.in_bytes : traffic.setup_bytes) += in;
    traffic.out_bytes += out;
    if (argument.sliced()) traffic.sliced_bytes += static_cast<double>(bytes.needs.size());
    if (!memories.pinned(device, argument.buffer.id)) traffic.staged_bytes += (argument.sliced() ? in : 0) + out;
  });
  return traffic;
}

std::uint64_t whole_layers(double layers, std::uint64_t most) {
  return static_cast<std::uint64_t>(std::clamp(std::ceil(layers), 1.0, static_cast<double>(most)));
}

}  // namespace

double rate_to_head(const Device& device) {
  return device.link.bytes_per_second > 0 ? device.link.bytes_per_second : copy_rate(device);
}

Candidate describe_candidate(const Launch& launch, Chunk part, bool cut, DeviceId device, const Lodgings& lodgings,
                             const KernelState& kernel, const Roster& roster, const Memories& memories) {
  const Device& known = roster[device].device;
  const Traffic traffic = traffic_of(launch, part, cut, device, lodgings, roster, memories);
  const std::uint64_t layers = cut ? part.count : 1;
  const bool is_cpu = known.facts.type == DeviceType::cpu;
  const bool remote = roster.remote(device);
  const double per_layer = 1 / static_cast<double>(layers);
  const double moved = traffic.in_bytes + traffic.out_bytes;
  const double layer_items = launch.range.work_items() / static_cast<double>(cut ? launch.range.layers() : 1);

  Candidate candidate;
  candidate.device = device;
  candidate.cores = roster[device].cores;
  candidate.driver = known.facts.platform;
  candidate.warm = kernel.has_run_on(device);
  candidate.worth_a_try = !candidate.warm && kernel.learned_rate(device) == 0 &&
                          kernel.stage(device) == KernelState::Stage::built && kernel.well_used();
  candidate.overlaps = !is_cpu;
  candidate.watchdog = known.facts.watchdog;
  candidate.prior = known.profile.t_kernel;
  candidate.launch_seconds = known.profile.launch_seconds > 0 ? known.profile.launch_seconds : usual_launch_seconds;
  if (const double rate = kernel.learned_rate(device); rate > 0) {
    candidate.learned_seconds = layer_items / rate;
  }
  if (kernel.stage(device) != KernelState::Stage::built) {
    candidate.start_seconds = std::max(known.profile.start_seconds, usual_start_seconds);
  }
  candidate.guard_seconds = traffic.guarded_bytes * per_layer / usual_copy_rate;
  candidate.copy_seconds = traffic.fetch_seconds * per_layer;
  if (!is_cpu || !remote) {
    candidate.copy_seconds += (moved + traffic.staged_bytes) / 2 * per_layer / copy_rate(known);
    candidate.upload_setup_seconds = traffic.setup_bytes / copy_rate(known);
  }

  candidate.move_seconds = traffic.sliced_bytes * per_layer / rate_to_head(known);
  candidate.launch_seconds += traffic.partial_bytes * (1 / combine_rate + 1 / rate_to_head(known));

  // Staging needs long chunks to keep its threads busy. Without it, short ones fill the pipeline sooner, down to where
  // handing a chunk on takes as long as copying it.
  const bool staged = traffic.staged_bytes > moved / 4;
  double streamed_bytes = is_cpu   ? 0
                          : staged ? std::clamp(moved / 16, least_streamed_bytes, most_streamed_bytes)
                                   : pinned_streamed_bytes;
  if (remote) {
    const double rate = known.link.bytes_per_second > 0 ? known.link.bytes_per_second : usual_copy_rate;
    candidate.round_trip_seconds = known.link.latency_seconds + (roster.linked(device) ? polling_seconds : 0);
    candidate.link_setup_seconds = traffic.setup_bytes / rate * (roster.linked_devices > longest_chain ? tree_cost : 1);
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

  const bool guards = roster.size() > 1 && traffic.copied_bytes > most_guarded_bytes;
  const std::uint64_t guardable =
      guards ? whole_layers(most_guarded_bytes / (traffic.copied_bytes * per_layer), layers) : Lodgings::unlimited;
  candidate.most_layers = std::min(lodgings.most_layers, guardable);
  candidate.most_foreign_layers = std::min(lodgings.most_foreign_layers, guardable);
  candidate.fill_layers = whole_layers(items_to_fill / layer_items, std::min(layers, candidate.most_layers));
  candidate.tail_layers =
      std::max(0.0, items_to_fill - static_cast<double>(launch.range.group_size())) / layer_items / 2;
  return candidate;
}

}  // namespace clsel
