#include "schedule/cost_model.hpp"

#include <algorithm>
#include <cmath>

#include "memory/batch_builder.hpp"
#include "model/tuning.hpp"
#include "schedule/estimates.hpp"
#include "schedule/learner.hpp"

namespace clsel {
namespace {

std::uint64_t whole_layers(double layers, std::uint64_t most) {
  return static_cast<std::uint64_t>(std::clamp(std::ceil(layers), 1.0, static_cast<double>(most)));
}

double size_of(const Region& region) { return static_cast<double>(region.size()); }

double further_rows(const Region& region) {
  std::uint64_t rows = 0;
  for (const StridedBox& box : region.boxes()) rows += box.rows;
  return static_cast<double>(std::max<std::uint64_t>(rows, 1) - 1);
}

double items_to_fill(const Launch& launch, const Device& device) {
  return device.facts.type == DeviceType::cpu ? kernel_threads(device) * static_cast<double>(launch.range.group_size())
                                              : device.facts.compute_units * tuning::gpu_items_per_unit;
}

// The bytes that a chunk copies and compares, and those that it sends back whatever it has changed.
std::pair<double, double> private_bytes(const Launch& launch, Chunk chunk) {
  double copied = 0;
  double returned = 0;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (!is_private(launch, argument.buffer.id)) return;
    const Footprint bytes = footprint(argument, launch.range, chunk);
    if (!argument.starts_from_identity()) copied += size_of(bytes.needs);
    if (!argument.merges()) returned += size_of(bytes.writes);
  });
  return {copied, returned};
}

// How much a merge changes is not known beforehand. Searches change next to nothing, and others may change all.
double changed_bytes(const BufferArgument& argument, const Launch& launch) {
  return argument.access == Access::merge ? size_of(footprint(argument, launch.range, launch.range.whole()).writes) : 0;
}

}  // namespace

struct CostModel::Traffic {
  double setup_bytes = 0;  // Whole buffers, needed once.
  double in_bytes = 0;
  double out_bytes = 0;
  double staged_bytes = 0;  // Those of the last two that are not pinned.
  double sliced_bytes = 0;  // Inputs that a device with memory of its own must hold.
  double changed_bytes = 0;
  double private_bytes = 0;  // That are copied for the layers.
  double guarded_bytes = 0;
  double copied_bytes = 0;   // That the head holds twice while their chunk is under way.
  double fetch_seconds = 0;  // For what must first come back from other devices.
};

double CostModel::launch_seconds(DeviceId device) const {
  const double measured = devices_[device].device.profile.launch_seconds;
  return measured > 0 ? measured : tuning::usual_launch_seconds;
}

double CostModel::copy_bytes_per_second(DeviceId device, bool pinned) const {
  const Device& known = devices_[device].device;
  const double plain = known.profile.t_exchange > 0 ? 2 * exchange_bytes / known.profile.t_exchange
                                                    : tuning::usual_copy_bytes_per_second;
  if (known.facts.type == DeviceType::cpu) return plain;
  if (const auto timed = copy_history.find(copy_key(device, pinned)); timed != copy_history.end()) {
    if (const double rate = learned_rate(timed->second); rate > 0) return rate;
  }
  const double threads = std::sqrt(static_cast<double>(staging_threads(known.facts)));
  return plain * std::min(tuning::most_staging_ratio, threads) * (pinned ? 2 : 1);
}

void CostModel::record_copies(const Run& run, const ChunkTiming& timing) {
  const auto bytes = static_cast<double>(total_bytes(run.uploads) + total_bytes(run.downloads));
  if (bytes < tuning::least_streamed_bytes || !devices_.stages(run.device)) return;
  const BufferId buffer = (run.uploads.empty() ? run.downloads : run.uploads).front().buffer.id;
  const std::string key = copy_key(run.device, allocations_.pinned(run.device, buffer));
  Effort& round = copy_round_[key];
  round.work += bytes;
  round.seconds += std::max(timing.upload.seconds(), timing.download.seconds());
  if (round.work >= 4 * tuning::most_streamed_bytes) record(copy_history[key], std::exchange(round, {}));
}

double CostModel::bytes_per_second(MemoryId memory) const {
  const ExecutorId executor = devices_.executor_of(memory);
  if (const double link = devices_[executor].link.bytes_per_second; link > 0) return link;
  return is_card(memory) ? copy_bytes_per_second(owner_of(memory), false) : tuning::usual_copy_bytes_per_second;
}

double CostModel::compile_seconds(const KernelState& kernel, DeviceId device) const {
  if (kernel.has_run_on(device)) return 0;
  return kernel.learned_rate(device) > 0 ? tuning::cached_compile_seconds : tuning::cold_compile_seconds;
}

double CostModel::ratio(const KernelState& kernel, DeviceId device, DeviceId other) const {
  if (kernel.learned_rate(device) > 0 && kernel.learned_rate(other) > 0)
    return kernel.learned_rate(other) / kernel.learned_rate(device);
  const Profile& own = devices_[device].device.profile;
  const Profile& others = devices_[other].device.profile;
  return own.measured() && others.measured() ? own.t_kernel / others.t_kernel : 1;
}

double CostModel::kernel_seconds(const Launch& launch, const KernelState& kernel, DeviceId device) const {
  const std::optional<DeviceId> timed = kernel.learned_rate(device) > 0 ? device : kernel.fastest();
  return timed ? launch.range.work_items() / kernel.learned_rate(*timed) * ratio(kernel, device, *timed) : 0;
}

std::uint64_t CostModel::fill_layers(const Launch& launch, DeviceId device) const {
  const std::uint64_t layers = launch.range.layers();
  return whole_layers(
      items_to_fill(launch, devices_[device].device) / launch.range.work_items() * static_cast<double>(layers), layers);
}

double CostModel::input_seconds(const Launch& launch, std::span<const Part> parts) const {
  // A memory's bus or link, in one direction.
  std::map<std::pair<MemoryId, bool>, double> load;
  double rows = 0;
  for (const Part& part : parts) {
    const ExecutorId executor = devices_[part.device].executor;
    for_each_buffer(launch, [&](const BufferArgument& argument) {
      if (argument.starts_from_identity() && parts.size() > 1) return;
      const Place& place = part.plan->places[position_of(part.plan->places, argument.buffer.id)];
      const Extent needs{argument.buffer, footprint(argument, launch.range, part.chunk).needs};
      const auto upload = [&](const Region& region) {
        load[{card_of(part.device), true}] +=
            size_of(region) / copy_bytes_per_second(part.device, allocations_.pinned(part.device, needs.buffer.id));
      };
      if (place.residence == Residence::passing) upload(needs.region);
      for (const auto& [region, source] : table_.gaps(needs, memory_at(devices_, part.device, place))) {
        rows += further_rows(region);
        if (place.residence == Residence::resident) upload(region);
        if (is_card(source)) load[{source, false}] += size_of(region) / copy_bytes_per_second(owner_of(source), false);
        const ExecutorId from = devices_.executor_of(source);
        if (from == executor) continue;
        const double seconds = size_of(region) / bytes_per_second(ram_of(executor != head_executor ? executor : from));
        load[{ram_of(executor), true}] += seconds;
        // What all parts need leaves its source about once.
        load[{ram_of(from), false}] += seconds / static_cast<double>(argument.sliced() ? 1 : parts.size());
      }
    });
  }
  double seconds = 0;
  for (const auto& [path, busy] : load) seconds = std::max(seconds, busy);
  return seconds + rows * tuning::row_seconds;
}

double CostModel::sharing_seconds(const Launch& launch, std::span<const DeviceId> devices) const {
  const auto [copied, returned] =
      private_bytes(launch, {0, std::max<std::uint64_t>(launch.range.layers() / devices.size(), 1)});
  if (copied + returned == 0) return 0;
  double changed = 0;
  for_each_buffer(launch, [&](const BufferArgument& argument) { changed += changed_bytes(argument, launch); });
  double slowest = HUGE_VAL;
  double trip = 0;
  for (const DeviceId device : devices) {
    slowest = std::min(slowest, bytes_per_second(card_of(device)));
    if (devices_.remote(device)) trip = std::max(trip, round_trip_seconds(device) + tuning::waking_seconds);
  }
  // The head takes the results one after the other, and what has changed must go out again.
  const double arriving = changed + returned * static_cast<double>(devices.size());
  return trip + copied / tuning::merge_bytes_per_second + arriving / tuning::combine_bytes_per_second +
         (arriving + changed) / slowest;
}

double CostModel::tracking_seconds(const Launch& launch, std::size_t parts) {
  const Chunk part{launch.range.layers() / 2, std::max<std::uint64_t>(launch.range.layers() / parts, 1)};
  double rows = 0;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    // Only what is written falls into many segments.
    rows += further_rows(footprint(argument, launch.range, part).writes) * static_cast<double>(parts) -
            further_rows(footprint(argument, launch.range, launch.range.whole()).writes);
  });
  return std::max(rows, 0.0) * tuning::row_seconds;
}

CostModel::Traffic CostModel::traffic_of(const Launch& launch, const Part& part, bool cut) const {
  Traffic traffic;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (cut && is_private(launch, argument.buffer.id)) {
      if (argument.starts_from_identity()) return;
      const Extent needs{argument.buffer, footprint(argument, launch.range, part.chunk).needs};
      (argument.sliced() ? traffic.in_bytes : traffic.setup_bytes) +=
          size_of(table_.missing(needs, devices_.ram(part.device)));
      traffic.private_bytes += argument.sliced() ? size_of(needs.region) : 0;
      traffic.changed_bytes += changed_bytes(argument, launch);
      return;
    }
    const Footprint bytes = footprint(argument, launch.range, part.chunk);
    if (options_.spot_share > 0) traffic.copied_bytes += 2 * size_of(bytes.writes);
    const Place& place = part.plan->places[position_of(part.plan->places, argument.buffer.id)];
    const MemoryId memory = memory_at(devices_, part.device, place);
    double in = 0;
    for (const auto& [region, source] : table_.gaps({argument.buffer, bytes.needs}, memory)) {
      in += size_of(region);
      if (source != head_memory) traffic.fetch_seconds += size_of(region) / bytes_per_second(source);
    }
    double out = size_of(bytes.writes);
    if (place.residence == Residence::passing) {
      in = size_of(bytes.needs);
    } else if (memory == head_memory) {
      traffic.guarded_bytes += size_of(intersect(bytes.needs, bytes.writes));
      traffic.copied_bytes += size_of(intersect(bytes.needs, bytes.writes));
      return;
    } else {
      // The head will want again what it holds now; what it left on devices last time will stay there.
      out -= size_of(table_.missing({argument.buffer, bytes.writes}, head_memory));
    }
    (argument.sliced() ? traffic.in_bytes : traffic.setup_bytes) += in;
    traffic.out_bytes += out;
    if (argument.sliced()) traffic.sliced_bytes += size_of(bytes.needs);
    if (!allocations_.pinned(part.device, argument.buffer.id))
      traffic.staged_bytes += (argument.sliced() ? in : 0) + out;
  });
  return traffic;
}

Candidate CostModel::describe(const Launch& launch, const KernelState& kernel, const Part& part, bool cut) const {
  const DeviceId device = part.device;
  const Device& known = devices_[device].device;
  const Traffic traffic = traffic_of(launch, part, cut);
  const std::uint64_t layers = cut ? part.chunk.count : 1;
  const bool is_cpu = known.facts.type == DeviceType::cpu;
  const bool remote = devices_.remote(device);
  const double per_layer = 1 / static_cast<double>(layers);
  const double moved = traffic.in_bytes + traffic.out_bytes;
  const double layer_items = launch.range.work_items() / static_cast<double>(cut ? launch.range.layers() : 1);
  const double rate_to_head = bytes_per_second(card_of(device));

  Candidate candidate;
  candidate.device = device;
  candidate.cores = devices_[device].cores;
  candidate.driver = known.facts.platform;
  candidate.warm = kernel.has_run_on(device);
  candidate.worth_a_try = kernel.worth_a_try(device);
  candidate.overlaps = !is_cpu;
  candidate.watchdog = known.facts.watchdog;
  candidate.prior = known.profile.t_kernel;
  candidate.launch_seconds = launch_seconds(device);
  if (kernel.stage(device) != KernelState::Stage::built) {
    candidate.start_seconds = std::max(known.profile.start_seconds, tuning::usual_start_seconds);
  }
  candidate.guard_seconds = traffic.guarded_bytes * per_layer / tuning::usual_copy_bytes_per_second;
  if (!is_cpu || !remote) {
    candidate.copy_seconds = per_layer * (traffic.staged_bytes / copy_bytes_per_second(device, false) +
                                          (moved - traffic.staged_bytes) / copy_bytes_per_second(device, true));
    candidate.upload_setup_seconds = traffic.setup_bytes / copy_bytes_per_second(device, false);
  }
  if (const double rate = kernel.learned_rate(device); rate > 0)
    candidate.learned_seconds = with_copies(candidate, layer_items / rate);
  candidate.copy_seconds += traffic.fetch_seconds * per_layer;
  candidate.move_seconds = traffic.sliced_bytes * per_layer / rate_to_head;
  if (cut) {
    const double returned_byte_seconds = 1 / tuning::combine_bytes_per_second + 1 / rate_to_head;
    const auto [copied, returned] = private_bytes(launch, {launch.range.layers() / 2, 1});
    candidate.private_seconds = copied / tuning::merge_bytes_per_second + returned * returned_byte_seconds;
    candidate.launch_seconds += candidate.private_seconds;
    candidate.copy_seconds +=
        traffic.private_bytes * per_layer / tuning::merge_bytes_per_second +
        traffic.changed_bytes / static_cast<double>(launch.range.layers()) * returned_byte_seconds;
  }

  // Staging needs long chunks to keep its threads busy. Without it, short ones fill the pipeline sooner, down to where
  // handing a chunk on takes as long as copying it.
  const bool staged = traffic.staged_bytes > moved / 4;
  double streamed_bytes = is_cpu   ? 0
                          : staged ? std::clamp(moved / 16, tuning::least_streamed_bytes, tuning::most_streamed_bytes)
                                   : tuning::pinned_streamed_bytes;
  if (remote) {
    const double rate = bytes_per_second(devices_.ram(device));
    candidate.round_trip_seconds = round_trip_seconds(device) + (known.facts.rank != 0 ? tuning::polling_seconds : 0);
    candidate.link_setup_seconds =
        traffic.setup_bytes / rate * (devices_.linked() > tuning::longest_chain ? tuning::tree_cost_ratio : 1);
    // A network carries both directions at once. Within a host, every byte is a copy made by a core.
    const double on_link = known.link.same_host ? moved : std::max(traffic.in_bytes, traffic.out_bytes);
    candidate.link_seconds = on_link * per_layer / rate;
    candidate.link_core_seconds = known.link.same_host && is_cpu ? candidate.link_seconds : 0;
    streamed_bytes = std::clamp(rate * tuning::link_streamed_seconds, tuning::least_link_streamed_bytes,
                                tuning::most_streamed_bytes);
  }
  if (streamed_bytes > 0 && moved > streamed_bytes && !has_merges(launch)) {
    candidate.stream_layers = whole_layers(streamed_bytes / (moved * per_layer), layers);
  }

  const bool guards = devices_.size() > 1 && traffic.copied_bytes > tuning::most_guarded_bytes;
  const std::uint64_t guardable =
      guards ? whole_layers(tuning::most_guarded_bytes / (traffic.copied_bytes * per_layer), layers)
             : AllocationPlan::unlimited;
  candidate.most_layers = std::min(part.plan->most_layers, guardable);
  candidate.most_foreign_layers = std::min(part.plan->most_foreign_layers, guardable);
  const double fill = items_to_fill(launch, known);
  candidate.fill_layers = whole_layers(fill / layer_items, std::min(layers, candidate.most_layers));
  candidate.tail_layers = std::max(0.0, fill - static_cast<double>(launch.range.group_size())) / layer_items / 2;
  return candidate;
}

}  // namespace clsel
