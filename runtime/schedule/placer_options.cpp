// The ways to run a launch, their prices, and the choice among them.

#include <algorithm>
#include <cmath>

#include "model/tuning.hpp"
#include "schedule/placer.hpp"

namespace clsel {
namespace {

// Devices whose transfers are worked out for a whole launch, the most promising first.
constexpr std::size_t most_priced = 16;

bool examined(const Launch& launch) { return launch.findings && !launch.findings->coarse; }

// The part of the launch that it takes to keep the device busy.
double fill_share(const CostModel& costs, const Launch& launch, DeviceId device) {
  return static_cast<double>(costs.fill_layers(launch, device)) / static_cast<double>(launch.range.layers());
}

// The parts of a launch may hold unequal work, so their timings do not rank equal devices for the whole of it. This is
// what such a device takes: as long as the best one that has run a whole launch, or else as their parts imply.
double peer_seconds_for_whole(const std::vector<Partition::Offer>& offers, const KernelState& kernel) {
  double least = HUGE_VAL;
  double peers = 0;
  double rate = 0;
  for (const auto& [device, cost, peer] : offers) {
    if (!peer) continue;
    if (kernel.timed_whole(device)) least = std::min(least, cost.layer_seconds);
    ++peers;
    rate += 1 / cost.layer_seconds;
  }
  return least < HUGE_VAL || peers == 0 ? least : peers / rate;
}

}  // namespace

std::vector<Partition::Offer> Placer::offers(const Launch& launch, const KernelState& kernel) const {
  // Equal devices differ by the noise of their timings, which must not move data or skew a partition.
  const std::optional<DeviceId> lead = kernel.fastest();
  const auto is_peer = [&](DeviceId device) {
    return options_.scheduler == Scheduler::adaptive && lead && alike(devices_.facts(device), devices_.facts(*lead));
  };
  const auto keeps_up = [&](DeviceId device) {
    return is_peer(device) && costs_.ratio(kernel, device, *lead) < tuning::noise_ratio;
  };
  double peer_seconds = 0;
  double timed_peers = 0;
  for (const DeviceId device : devices_.ids()) {
    if (!keeps_up(device) || kernel.learned_rate(device) == 0) continue;
    peer_seconds += costs_.kernel_seconds(launch, kernel, device);
    ++timed_peers;
  }
  std::vector<Partition::Offer> found;
  for (const DeviceId device : devices_.ids()) {
    if (!able(launch, kernel, device)) continue;
    const double timed = keeps_up(device) ? peer_seconds / timed_peers : costs_.kernel_seconds(launch, kernel, device);
    const double seconds =
        timed > 0 ? timed : tuning::untimed_launch_seconds * costs_.ratio(kernel, device, device_at(0));
    const double fill = fill_share(costs_, launch, device);
    found.push_back({device,
                     {.layer_seconds = seconds,
                      .ready_seconds = costs_.launch_seconds(device),
                      .least_seconds = fill * seconds,
                      .core_pool = devices_[device].cores.pool,
                      .core_share = devices_[device].cores.kernel_share},
                     is_peer(device)});
  }
  return found;
}

// The partition that the launch's buffers have, else the last one if it suits the kernel, else a new one.
std::shared_ptr<Partition> Placer::partition_for(const Launch& launch, std::vector<Partition::Offer> offers,
                                                 std::uint64_t queued) {
  const bool use_all = options_.scheduler == Scheduler::learned;
  if (std::shared_ptr<Partition> kept = partitions_.find(launch); kept && (use_all || kept->devices().size() > 1)) {
    double bytes = 0;
    for_each_buffer(launch, [&](const BufferArgument& argument) {
      if (argument.sliced())
        bytes += static_cast<double>(footprint(argument, launch.range, launch.range.whole()).needs.size());
    });
    double moving_seconds = 0;
    for (const Partition::Offer& offer : offers)
      moving_seconds = std::max(moving_seconds, host_seconds(offer.device, bytes));
    const std::optional<double> speed_up = kept->review(offers, use_all, moving_seconds, queued);
    if (speed_up) ++epoch_;
    // The launches so far, and those under way, were slow because of the old boundaries.
    if (speed_up > tuning::pace_change_ratio) {
      pace_.forgive_splits();
      for (const Partition::Offer& offer : offers) stale_splits_ = std::max(stale_splits_, timeline.runs(offer.device));
    }
    if (use_all || kept->devices().size() > 1) return kept;
  }
  Partition proposal = Partition::propose(offers, false);
  const auto near = [](double a, double b) { return std::abs(a - b) < tuning::least_partition_gain_share; };
  if (last_partition_ && last_partition_->devices() == proposal.devices() &&
      std::ranges::equal(last_partition_->ends(), proposal.ends(), near))
    return last_partition_;
  return std::make_shared<Partition>(std::move(proposal));
}

double Placer::compile_seconds(const KernelState& kernel, const Record& record, DeviceId device) const {
  const bool seen = record.most_items > 0 && kernel.fastest() &&
                    devices_.facts(*kernel.fastest()).platform == devices_.facts(device).platform;
  return seen && !kernel.has_run_on(device) ? record.compile_seconds : costs_.compile_seconds(kernel, device);
}

// For bytes between the device and the program.
double Placer::host_seconds(DeviceId device, double bytes) const {
  const bool in_place = !devices_.remote(device) && devices_[device].in_place_alignment != 0;
  return in_place || bytes == 0 ? 0 : bytes / costs_.bytes_per_second(card_of(device));
}

double Placer::start_at(DeviceId device, double now) const {
  return std::max(timeline.free_at(device, now), devices_.facts(device).rank != 0 ? now + tuning::waking_seconds : now);
}

Placer::Option Placer::split_option(const Launch& launch, const KernelState& kernel,
                                    std::shared_ptr<Partition> partition, double ready, double now) const {
  const RecurringTraffic::Bytes bytes = recurring_.of(launch);
  Option option{.partition = std::move(partition)};
  double inward = 0;
  double outward = 0;
  double overhead = 0;
  for (std::size_t i = 0; i < option.partition->devices().size(); ++i) {
    const DeviceId device = option.partition->devices()[i];
    const double fill = fill_share(costs_, launch, device);
    const double share = option.partition->share(i);
    option.seconds = std::max(option.seconds, std::max(share, fill) * costs_.kernel_seconds(launch, kernel, device));
    overhead = std::max(overhead, costs_.launch_seconds(device) + costs_.round_trip_seconds(device));
    ready = std::max(ready, start_at(device, now));
    inward += host_seconds(device, share * (bytes.from_host + bytes.from_whole));
    outward += host_seconds(device, share * (bytes.to_host + bytes.to_whole));
  }
  overhead += costs_.sharing_seconds(launch, option.partition->devices()) +
              CostModel::tracking_seconds(launch, option.partition->devices().size());
  option.transfer_seconds = inward;
  option.overhead_seconds = overhead;
  option.steady_end = ready + option.seconds + overhead + inward + pace_.split_delay_seconds(launch.kernel) + outward;
  return option;
}

// The steady end counts the inputs that keep coming. The real one counts those that are missing now.
void Placer::add_price(const Launch& launch, const KernelState& kernel, const Record& record, bool cut,
                       Option& option) const {
  const std::span<const DeviceId> devices =
      option.partition ? std::span(option.partition->devices()) : std::span<const DeviceId>(&option.device, 1);
  const auto layers = static_cast<double>(launch.range.layers());
  std::vector<AllocationPlan> plans;
  plans.reserve(devices.size());
  std::vector<CostModel::Part> parts;
  double compiling = 0;
  std::uint64_t first = 0;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const auto end =
        static_cast<std::uint64_t>(std::round(layers * (option.partition ? option.partition->ends()[i] : 1)));
    const Chunk chunk{first, end - std::exchange(first, end)};
    if (chunk.count == 0) continue;
    plans.push_back(allocations_.plan(devices[i], launch, kernel.signature(devices[i]), chunk, cut));
    parts.push_back({devices[i], chunk, &plans.back()});
    compiling = std::max(compiling, compile_seconds(kernel, record, devices[i]));
  }
  const double inputs = costs_.input_seconds(launch, parts);
  option.end = option.steady_end - option.transfer_seconds + inputs + compiling;
  option.transfer_seconds = inputs;
}

// Predicted ends grow stale when devices fall behind. But what the latest launch writes is ready just when its devices
// are free.
double Placer::ready_at(const Launch& launch, double now) const {
  double ready = timeline.ready_at(launch, now);
  bool follows = false;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    for (const auto& [buffer, bytes] : latest_writes_) {
      follows = follows ||
                (buffer == argument.buffer.id &&
                 (latest_was_split_ ||
                  !intersect(bytes, footprint(argument, launch.range, launch.range.whole()).needs.hull()).empty()));
    }
  });
  if (!follows) return ready;
  if (!latest_was_split_) return std::max(ready, timeline.free_at(last_device_, now));
  for (const DeviceId device : last_partition_->devices()) ready = std::max(ready, timeline.free_at(device, now));
  return ready;
}

Placer::Site Placer::site_of(const Launch& launch, const Option& option) {
  return {std::ilogb(launch.range.work_items()) / 2, option.partition != nullptr};
}

void Placer::note_refetch(const Launch& launch, const Option& chosen, Record& record) {
  const Site site = site_of(launch, chosen);
  // What was found of the other ways fades, so that they get another chance.
  const double since_seconds = chosen.seconds * static_cast<double>(record.launches_since_decision);
  for (auto& [other, seconds] : record.refetch_seconds)
    seconds *= other == site ? 1 : std::exp(-since_seconds / tuning::slow_split_memory_seconds);
  const std::optional<DeviceId> device = chosen.partition ? std::nullopt : std::optional(chosen.device);
  const auto [last, fresh] = record.last_devices.try_emplace(site.size, device);
  if (fresh || std::exchange(last->second, device) != device || chosen.end == HUGE_VAL) return;
  // The mean fades, since a boundary that moves costs only once.
  double& seconds = record.refetch_seconds[site];
  seconds = (seconds + chosen.transfer_seconds) / 2;
}

std::optional<Placement> Placer::decide(const Launch& launch, const KernelState& kernel, Record& record, bool cut,
                                        bool held, std::uint64_t queued, double now) {
  if (const DeviceId first = device_at(0);
      held && able(launch, kernel, first) && alike(devices_.facts(first), devices_.facts(*kernel.fastest())))
    return whole(launch, kernel, record, first, cut);
  if (const auto usual = record.device; usual && !devices_.remote(*usual) && kernel.learned_rate(*usual) > 0 &&
                                        able(launch, kernel, *usual) &&
                                        costs_.kernel_seconds(launch, kernel, *usual) < tuning::least_shared_seconds) {
    Option stay{*usual, nullptr, 0, 0};
    add_price(launch, kernel, record, cut, stay);
    if (stay.end == 0) return whole(launch, kernel, record, *usual, cut);
  }

  const std::vector<Partition::Offer> offered = offers(launch, kernel);
  const double ready = ready_at(launch, now);
  const RecurringTraffic::Bytes bytes = recurring_.of(launch);
  std::vector<Option> options;
  const double peer_seconds = peer_seconds_for_whole(offered, kernel);
  for (const auto& [device, cost, peer] : offered) {
    const double seconds = peer && !kernel.timed_whole(device) ? peer_seconds : cost.layer_seconds;
    const double inward = host_seconds(device, bytes.from_host);
    const double start = std::max(ready, start_at(device, now));
    const double end = start + cost.ready_seconds + costs_.round_trip_seconds(device) + seconds + inward +
                       host_seconds(device, bytes.to_host);
    options.push_back({device, nullptr, seconds, end, HUGE_VAL, inward});
  }
  const double least_seconds = std::ranges::min(options, {}, &Option::seconds).seconds;
  const auto contenders = std::ranges::count_if(
      options, [&](const Option& option) { return option.seconds <= tuning::contest_ratio * least_seconds; });
  if (cut && !held && offered.size() > 1 && kernel.fastest()) {
    if (auto partition = partition_for(launch, offered, queued); partition->devices().size() > 1)
      options.push_back(split_option(launch, kernel, std::move(partition), ready, now));
  }
  // While all kernels run in one place, none takes data from another, and they would move together.
  if (launches_in_a_row_ >= tuning::launches_before_gathering)
    std::erase_if(record.refetch_seconds, [](const auto& entry) { return !entry.first.split; });
  for (Option& option : options) {
    const auto seen = record.refetch_seconds.find(site_of(launch, option));
    const double more = seen != record.refetch_seconds.end() ? seen->second - option.transfer_seconds : 0;
    option.transfer_seconds += std::max(more, 0.0);
    option.steady_end += std::max(more, 0.0);
    // The split launches around a whole one must fetch about as much from it.
    if (seen != record.refetch_seconds.end() && !option.partition && latest_was_split_)
      option.steady_end += seen->second;
  }
  std::ranges::stable_sort(options, {}, &Option::steady_end);
  Option* best = &options.front();
  for (std::size_t i = 0; i < options.size(); ++i) {
    Option& option = options[i];
    const bool likely = i < most_priced || option.partition || option.device == last_device_;
    if (likely && option.steady_end - option.transfer_seconds < best->end)
      add_price(launch, kernel, record, cut, option);
    if (option.end < best->end) best = &option;
  }

  // Waiting for a busy device is no loss that repeats, so a launch loses at most its own time.
  const Option& steady = options.front();
  double gain = std::min(best->steady_end - steady.steady_end, best->steady_end - ready);
  if (!best->partition && !steady.partition && timeline.runs(best->device) > 0) gain = std::min(gain, best->seconds);
  if (gain < tuning::least_partition_gain_share * best->seconds) gain = 0;
  const double price = (steady.end - best->end + gain) * (now < forgiven_at_ ? reluctance_ : 1);
  const double regret =
      regret_seconds_ + gain * static_cast<double>(std::max<std::uint64_t>(record.launches_since_decision, 1));
  // A kernel follows another's move without asking the price, but only in the same direction.
  const bool settles =
      (record.move != moves_ || record.settling > 0) && (steady.partition != nullptr) == moved_to_split_;
  const bool moves = gain > 0 && !settles && regret + gain * static_cast<double>(queued) >= price;
  const Option& chosen = moves || (settles && gain > 0) ? steady : *best;

  const bool beside = !chosen.partition && contenders > 1 && chosen.seconds > tuning::least_shared_seconds &&
                      (ready + chosen.seconds / 2 < timeline.free_at(last_device_, now) || !kernel.fastest());
  std::optional<Placement> placement;
  if (chosen.partition) {
    placement = split(launch, kernel, record, chosen);
  } else if (cut && chosen.seconds > tuning::longest_chunk_seconds && !beside) {
    placement = in_chunks(launch, kernel, nullptr);
  } else if (kernel.fastest() || timeline.runs(chosen.device) == 0 || record.device != chosen.device) {
    Record changed = record;
    placement = whole(launch, kernel, changed, chosen.device, cut);
    const bool split_may_return = pace_.split_delay_seconds(launch.kernel) > chosen.seconds / 2;
    placement->steers =
        beside || (chosen.seconds > tuning::polling_seconds && (split_may_return || untried_sharer(kernel, record)));
    if (beside) placement->repeats = 0;
    if (admits(*placement)) record = changed;
  }
  if (!placement || !admits(*placement)) return std::nullopt;

  if (moves) {
    reluctance_ = 2 * (now < forgiven_at_ ? reluctance_ : 1);
    forgiven_at_ = now + tuning::forgiving_ratio * price;
    ++moves_;
    moved_to_split_ = chosen.partition != nullptr;
    ++epoch_;
  }
  if (std::exchange(record.move, moves_) != moves_)
    record.settling = tuning::settling_launches + (beside ? offered.size() : 0);
  if (record.settling > 0 && !placement->trial) --record.settling;
  regret_seconds_ = moves ? 0 : &chosen == best ? regret : regret_seconds_;
  if (&chosen == best && gain > 0)
    placement->repeats =
        static_cast<std::uint32_t>(std::clamp<double>((price - regret) / gain / 2, 0, placement->repeats));
  if (!placement->trial) note_refetch(launch, chosen, record);
  record.launches_since_decision = 0;
  if (examined(launch)) {
    const bool stays = !chosen.partition && gain == 0 && !beside && placement->at_once() && record.streak > 1;
    record.stays = stays ? record.stays + 1 : 0;
  }
  placement->audit.kernel_seconds = chosen.seconds;
  if (placement->at_once()) placement->transfer_seconds = chosen.transfer_seconds;
  if (placement->predicted_seconds > 0) placement->predicted_seconds += placement->transfer_seconds;
  if (chosen.partition && !placement->at_once() && !placement->trial)
    placement->modelled_seconds = chosen.seconds + chosen.overhead_seconds + chosen.transfer_seconds;
  return placement;
}

std::optional<Placement> Placer::split(const Launch& launch, const KernelState& kernel, Record& record,
                                       const Option& option) {
  const Partition& partition = *option.partition;
  double moving_seconds = 0;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    const Footprint bytes = footprint(argument, launch.range, launch.range.whole());
    const auto size = static_cast<double>(bytes.needs.size() + bytes.writes.size());
    for (std::size_t i = 0; i < partition.devices().size() && argument.sliced(); ++i)
      moving_seconds += host_seconds(partition.devices()[i], partition.share(i) * size);
  });
  const bool movable =
      moving_seconds + tuning::usual_chunks * option.overhead_seconds < tuning::movable_share * option.seconds;
  const double longest_seconds = !movable                 ? tuning::longest_fixed_seconds
                                 : record.uneven_left > 0 ? tuning::longest_fixed_uneven_seconds
                                                          : tuning::longest_fixed_movable_seconds;
  if (option.seconds > longest_seconds)
    return in_chunks(launch, kernel, moving_seconds > 0 && partitions_.find(launch) ? &partition : nullptr);

  // The probe may be far off for this kernel, so a device that is unlike the timed ones starts on a small sample.
  const DeviceId lead = *kernel.fastest();
  const double sample = std::max(record.sample_share, tuning::first_sample_share);
  std::vector<DeviceId> devices;
  std::vector<double> ends;
  for (std::size_t i = 0; i < partition.devices().size() && able(launch, kernel, lead); ++i) {
    const DeviceId device = partition.devices()[i];
    const double share = std::max(sample, fill_share(costs_, launch, device));
    if (kernel.learned_rate(device) > 0 || alike(devices_.facts(device), devices_.facts(lead)) ||
        2 * share > partition.share(i))
      continue;
    devices.push_back(device);
    ends.push_back((ends.empty() ? 0 : ends.back()) + share);
  }
  if (!devices.empty()) {
    devices.push_back(lead);
    ends.push_back(1);
    Placement placement = layout_.along(launch, kernel, devices, ends);
    placement.trial = true;
    record.sample_share = sample * tuning::sample_growth_ratio;
    return placement;
  }

  Placement placement = layout_.along(launch, kernel, partition.devices(), partition.ends());
  placement.partition = option.partition;
  placement.steers = true;
  if (admits(placement)) set_repeats(record, std::nullopt, placement);
  return placement;
}

}  // namespace clsel
