#include "schedule/placer.hpp"

#include <algorithm>
#include <cmath>

#include "model/tuning.hpp"

namespace clsel {
namespace {

// Devices whose transfers are worked out for a whole launch, the most promising first.
constexpr std::size_t most_priced = 16;

// Whether one device's rate can be taken for the other's.
bool alike(const Device& a, const Device& b) {
  return a.facts.name == b.facts.name && a.facts.driver_version == b.facts.driver_version &&
         a.facts.compute_units == b.facts.compute_units;
}

bool unexamined(const Launch& launch) {
  bool undeclared = false;
  for_each_buffer(launch, [&](const BufferArgument& argument) { undeclared |= argument.access == Access::undeclared; });
  return undeclared && !launch.findings;
}

// The part of the launch that it takes to keep the device busy.
double fill_share(const CostModel& costs, const Launch& launch, DeviceId device) {
  return static_cast<double>(costs.fill_layers(launch, device)) / static_cast<double>(launch.range.layers());
}

}  // namespace

bool Placer::able(const Launch& launch, const KernelState& kernel, DeviceId device) const {
  return kernel.stage(device) == KernelState::Stage::built && !devices_[device].suspended &&
         !kernel.why_unfit(launch, device);
}

std::optional<Placement> Placer::place(const Launch& launch, KernelState& kernel, std::uint64_t queued,
                                       const std::vector<Chunk>& done, double now) {
  // Deciding takes time for each device, and each of their reports comes here.
  if (const auto& [device, runs] = refused_by_; runs > 0 && timeline.runs(device) == runs) return std::nullopt;
  refused_by_ = {};
  Record& record = records_[launch.kernel];
  if (std::ranges::none_of(devices_.ids(), [&](DeviceId device) { return able(launch, kernel, device); })) {
    for (const DeviceId device : devices_.ids()) {
      if (kernel.stage(device) == KernelState::Stage::unbuilt && devices_.usable(device) &&
          !kernel.why_unfit(launch, device))
        kernel.build_on(device);
    }
    return std::nullopt;
  }
  if (!done.empty()) return layout_.rest(launch, kernel, done);

  std::vector<Reason> reasons = kernel.reasons_whole(launch);
  const bool cut = reasons.empty();
  const bool told = options_.chunks > 0 || options_.sample < 1 || launch.stream != 0;
  const DeviceId first = device_at(0);
  std::optional<Placement> placement;
  if (devices_.size() == 1 && (!cut || (!told && kernel.has_run_on(first) && !devices_.facts(first).watchdog))) {
    placement = layout_.on_one(launch, kernel, first, cut);
    placement->reasons = {{lone_device_reason}};
    placement->timed = std::exchange(record.most_items, 1) == 0;
    placement->repeats = kernel.has_run_on(first) ? UINT32_MAX : 0;
  } else if (cut &&
             (told || devices_.size() == 1 || options_.scheduler != Scheduler::adaptive || options_.spot_share > 0)) {
    placement = as_told(launch, kernel, record, queued);
  } else if (cut && record.in_trial) {
    return std::nullopt;
  } else if (cut && needs_trial(launch, kernel, record)) {
    placement = in_chunks(launch, kernel, nullptr);
    if (placement) placement->trial = true;
    if (placement && record.most_items > 0) record.auditioned = true;
  } else {
    placement = decide(launch, kernel, record, cut, queued, now);
  }
  if (!placement) return std::nullopt;
  // For one device, footprints are seldom inferred.
  if (!cut && (devices_.size() > 1 || !unexamined(launch))) placement->reasons = std::move(reasons);
  placement->all_timed = options_.trace || launch.stream != 0 || options_.launch_timeout_seconds > 0 ||
                         (kernel.prints() && devices_.executors() > 1) ||
                         (placement->steers && placement->predicted_seconds > tuning::always_timed_seconds);
  placement->timed = placement->timed || placement->steers || placement->all_timed || !placement->at_once();
  return placement;
}

bool Placer::needs_trial(const Launch& launch, const KernelState& kernel, const Record& record) const {
  if (!kernel.fastest()) return true;
  if (launch.range.work_items() > tuning::retrial_ratio * record.most_items &&
      costs_.kernel_seconds(launch, kernel, *kernel.fastest()) > tuning::longest_fixed_movable_seconds)
    return true;
  // Only the adaptive scheduler can time a device that shares the fastest one's cores.
  const std::optional<DeviceId> device = untried_rival(kernel, record);
  return device && kernel.worth_a_try(*device);
}

std::optional<DeviceId> Placer::untried_rival(const KernelState& kernel, const Record& record) const {
  if (record.auditioned || !kernel.fastest()) return std::nullopt;
  const CoreUse& lead = devices_[*kernel.fastest()].cores;
  for (const DeviceId device : devices_.ids()) {
    if (kernel.untried(device) && compete(devices_[device].cores, lead)) return device;
  }
  return std::nullopt;
}

// A scheduler that follows the devices' speed needs them to itself.
std::optional<Placement> Placer::in_chunks(const Launch& launch, const KernelState& kernel,
                                           const Partition* partition) const {
  if (std::ranges::any_of(devices_.ids(), [&](DeviceId device) { return timeline.runs(device) > 0; }))
    return std::nullopt;
  return layout_.by_scheduler(launch, kernel, partition);
}

std::optional<Placement> Placer::as_told(const Launch& launch, const KernelState& kernel, Record& record,
                                         std::uint64_t queued) {
  const bool learned = options_.scheduler == Scheduler::learned;
  if (!learned && options_.scheduler != Scheduler::even) return in_chunks(launch, kernel, nullptr);
  if (record.in_trial) return std::nullopt;
  // Tasks are too unequal for shares that were right last time, and a spot check needs all devices as witnesses.
  const bool keeps = learned && launch.stream == 0 && options_.spot_share == 0 && needs_slices(launch) &&
                     kernel.fastest() && partitions_.find(launch);
  const std::shared_ptr<Partition> partition = keeps ? partition_for(launch, offers(launch, kernel), queued) : nullptr;
  Placement placement = partition ? layout_.along(launch, kernel, partition->devices(), partition->ends())
                                  : layout_.by_scheduler(launch, kernel);
  placement.partition = partition;
  placement.trial = learned && !partition;
  placement.steers = true;
  if (!admits(placement)) return std::nullopt;
  if (!placement.trial) set_repeats(record, std::nullopt, placement);
  return placement;
}

std::vector<Partition::Offer> Placer::offers(const Launch& launch, const KernelState& kernel) const {
  std::vector<Partition::Offer> found;
  for (const DeviceId device : devices_.ids()) {
    if (!able(launch, kernel, device)) continue;
    const double timed = costs_.kernel_seconds(launch, kernel, device);
    const double seconds =
        timed > 0 ? timed : tuning::untimed_launch_seconds * costs_.ratio(kernel, device, device_at(0));
    const double fill = fill_share(costs_, launch, device);
    found.push_back({device,
                     {.layer_seconds = seconds,
                      .ready_seconds = costs_.launch_seconds(device),
                      .least_seconds = fill * seconds,
                      .core_pool = devices_[device].cores.pool,
                      .core_share = devices_[device].cores.kernel_share}});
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
    if (kept->review(offers, use_all, moving_seconds, queued)) ++epoch_;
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
  overhead += costs_.sharing_seconds(launch, option.partition->devices());
  option.transfer_seconds = inward;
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

// Predicted ends grow stale when devices fall behind. But what the latest split writes is ready just when they are
// free.
double Placer::ready_at(const Launch& launch, double now) const {
  double ready = timeline.ready_at(launch, now);
  bool follows = false;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    follows = follows || std::ranges::count(latest_split_writes_, argument.buffer.id) > 0;
  });
  if (!follows) return ready;
  for (const DeviceId device : last_partition_->devices()) ready = std::max(ready, timeline.free_at(device, now));
  return ready;
}

std::optional<Placement> Placer::decide(const Launch& launch, const KernelState& kernel, Record& record, bool cut,
                                        std::uint64_t queued, double now) {
  if (const auto usual = record.device; usual && kernel.learned_rate(*usual) > 0 && able(launch, kernel, *usual) &&
                                        costs_.kernel_seconds(launch, kernel, *usual) < tuning::least_shared_seconds) {
    Option stay{*usual, nullptr, 0, 0};
    add_price(launch, kernel, record, cut, stay);
    if (stay.end == 0) return whole(launch, kernel, record, *usual, cut);
  }

  const std::vector<Partition::Offer> offered = offers(launch, kernel);
  const double ready = ready_at(launch, now);
  const RecurringTraffic::Bytes bytes = recurring_.of(launch);
  std::vector<Option> options;
  for (const auto& [device, cost] : offered) {
    const double inward = host_seconds(device, bytes.from_host);
    const double start = std::max(ready, start_at(device, now));
    const double end = start + cost.ready_seconds + costs_.round_trip_seconds(device) + cost.layer_seconds + inward +
                       host_seconds(device, bytes.to_host);
    options.push_back({device, nullptr, cost.layer_seconds, end, HUGE_VAL, inward});
  }
  const double least_seconds = std::ranges::min(options, {}, &Option::seconds).seconds;
  const auto contenders = std::ranges::count_if(
      options, [&](const Option& option) { return option.seconds <= tuning::contest_ratio * least_seconds; });
  if (cut && offered.size() > 1) {
    if (auto partition = partition_for(launch, offered, queued); partition->devices().size() > 1)
      options.push_back(split_option(launch, kernel, std::move(partition), ready, now));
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
  const bool settles = record.move != moves_ || record.settling > 0;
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
    placement->steers = beside || (chosen.seconds > tuning::polling_seconds && untried_rival(kernel, record));
    if (beside) placement->repeats = 0;
    if (admits(*placement)) record = changed;
  }
  if (!placement || !admits(*placement)) return std::nullopt;

  if (moves) {
    reluctance_ = 2 * (now < forgiven_at_ ? reluctance_ : 1);
    forgiven_at_ = now + tuning::forgiving_ratio * price;
    ++moves_;
    ++epoch_;
  }
  if (std::exchange(record.move, moves_) != moves_)
    record.settling = tuning::settling_launches + (beside ? offered.size() : 0);
  if (record.settling > 0 && !placement->trial) --record.settling;
  regret_seconds_ = moves ? 0 : &chosen == best ? regret : regret_seconds_;
  if (&chosen == best && gain > 0)
    placement->repeats =
        static_cast<std::uint32_t>(std::clamp<double>((price - regret) / gain / 2, 0, placement->repeats));
  record.launches_since_decision = 0;
  if (placement->at_once()) placement->transfer_seconds = chosen.transfer_seconds;
  if (placement->predicted_seconds > 0) placement->predicted_seconds += placement->transfer_seconds;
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
  const bool movable = moving_seconds < tuning::movable_share * option.seconds;
  if (option.seconds > (movable ? tuning::longest_fixed_movable_seconds : tuning::longest_fixed_seconds))
    return in_chunks(launch, kernel, moving_seconds > 0 && partitions_.find(launch) ? &partition : nullptr);

  // The probe may be far off for this kernel, so a device that is unlike the timed ones starts on a small sample.
  const DeviceId lead = *kernel.fastest();
  const double sample = std::max(record.sample_share, tuning::first_sample_share);
  std::vector<DeviceId> devices;
  std::vector<double> ends;
  for (std::size_t i = 0; i < partition.devices().size() && able(launch, kernel, lead); ++i) {
    const DeviceId device = partition.devices()[i];
    const double share = std::max(sample, fill_share(costs_, launch, device));
    if (kernel.learned_rate(device) > 0 || alike(devices_[device].device, devices_[lead].device) ||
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

Placement Placer::whole(const Launch& launch, const KernelState& kernel, Record& record, DeviceId device, bool cut) {
  Placement placement = layout_.on_one(launch, kernel, device, cut);
  set_repeats(record, device, placement);
  placement.timed = record.launches_until_timed == 0 || !kernel.has_run_on(device) ||
                    launch.range.work_items() > tuning::retrial_ratio * record.most_items;
  if (placement.timed) record.launches_until_timed = std::uint64_t{1} << 2 * std::min(record.streak - 1, 5U);
  if (!kernel.has_run_on(device)) placement.repeats = 0;
  return placement;
}

// The longer a decision has stood, the longer it is trusted.
void Placer::set_repeats(Record& record, std::optional<DeviceId> device, Placement& placement) const {
  record.streak = std::exchange(record.device, device) == device ? record.streak + 1 : 1;
  const double most =
      std::min<double>(tuning::most_repeats, tuning::longest_repeat_seconds / placement.predicted_seconds);
  placement.repeats = static_cast<std::uint32_t>(std::min(std::pow(2, std::min(record.streak, 20U)) - 2, most));
}

bool Placer::admits(const Placement& placement) {
  if (!placement.steers || !placement.at_once()) return true;
  const DeviceId device = placement.device(placement.chunks.back().slot);
  const std::size_t runs = timeline.runs(device);
  // A young partition may be far from balance.
  const bool too_early = placement.partition && runs >= 2 + placement.partition->age();
  // Once it has had to wait, the head lets several launches gather, so that they travel together.
  const double horizon = tuning::horizon_seconds / (backed_up_ && placement.chunks.size() > 1 ? 2 : 1);
  const auto own_runs = static_cast<std::size_t>(
      placement.chunks.end() -
      std::ranges::lower_bound(placement.chunks, placement.chunks.back().slot, {}, &Assignment::slot));
  if (!too_early) backed_up_ = runs > own_runs && timeline.backlog_seconds(device) > horizon;
  if (placement.partition && (too_early || backed_up_)) refused_by_ = {device, runs};
  return !too_early && !backed_up_;
}

void Placer::planned(const Launch& launch, const Placement& placement, double now) {
  Record& record = records_[launch.kernel];
  record.in_trial = record.in_trial || placement.trial;
  if (devices_.size() == 1) return;
  ++record.launches_since_decision;
  if (record.launches_until_timed > 0) --record.launches_until_timed;
  recurring_.note(launch, placement.reasons.empty());
  if (placement.partition) partitions_.bind(launch, last_partition_ = placement.partition);
  latest_split_writes_.clear();
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (placement.partition && argument.writes()) latest_split_writes_.push_back(argument.buffer.id);
  });
  if (!placement.at_once()) return;
  last_device_ = placement.device(placement.chunks.back().slot);
  const double start = std::max(timeline.ready_at(launch, now), timeline.free_at(last_device_, now));
  timeline.add_launch(launch, start + std::max(placement.predicted_seconds, placement.chunk_seconds.back()));
}

void Placer::planned(const HostAccess& access) {
  if (devices_.size() > 1) recurring_.note(access);
}

void Placer::ended(const Launch& launch, const Placement& placement, double seconds) {
  if (devices_.size() == 1 || !placement.at_once() || placement.predicted_seconds == 0) return;
  if (placement.partition) placement.partition->count_launch();
  const DeviceId device = placement.device(placement.chunks.back().slot);
  const double modelled_seconds = placement.predicted_seconds + costs_.round_trip_seconds(device);
  if (pace_.ended(launch.kernel, placement.partition ? std::nullopt : std::optional(device), modelled_seconds, seconds))
    ++epoch_;
}

void Placer::ran(const Launch& launch, KernelState& kernel, const Placement& placement,
                 const std::vector<Contribution>& contributions, double seconds, double compile_seconds) {
  Record& record = records_[launch.kernel];
  if (placement.trial) record.in_trial = false;
  if (devices_.size() == 1 || contributions.empty()) return;
  record.most_items = std::max(record.most_items, launch.range.work_items());
  record.compile_seconds = std::max(record.compile_seconds, compile_seconds);
  kernel.spend(seconds);
  if (placement.partition) {
    if (placement.partition->measure(contributions)) ++epoch_;
  } else if (placement.work.done.empty() && contributions.size() > 1 &&
             (!placement.work.fixed || options_.scheduler == Scheduler::learned)) {
    partitions_.bind(launch, std::make_shared<Partition>(Partition::adopt(contributions)));
  }
}

void Placer::forget(BufferId buffer) {
  partitions_.forget(buffer);
  recurring_.forget(buffer);
  timeline.forget(buffer);
}

void Placer::forget(KernelId kernel) {
  records_.erase(kernel);
  pace_.forget(kernel);
}

void Placer::retime() {
  refused_by_ = {};
  ++epoch_;
  for (auto& [kernel, record] : records_) record.streak = record.launches_until_timed = 0;
}

void Placer::reconsider() {
  retime();
  for (auto& [kernel, record] : records_) record.in_trial = false;
}

}  // namespace clsel
