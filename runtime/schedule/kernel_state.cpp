#include "schedule/kernel_state.hpp"

#include <algorithm>
#include <cmath>

#include "model/tuning.hpp"
#include "model/validate.hpp"
#include "schedule/learner.hpp"

namespace clsel {
namespace {

// All that a driver looks at when it takes or refuses a launch.
std::string shape_of(const Launch& launch) {
  const Sizes& local = launch.range.local;
  std::string shape = fmt::format("{} {} {}", local[0], local[1], local[2]);
  for (const Argument& argument : launch.arguments) {
    const auto* scalar = std::get_if<ScalarArgument>(&argument);
    const auto* shared = std::get_if<LocalArgument>(&argument);
    shape += fmt::format(" {}:{}", argument.index(), scalar ? scalar->bytes.size() : shared ? shared->bytes : 0);
  }
  return shape;
}

}  // namespace

KernelState::KernelState(KernelId id, KernelSources sources, KernelHistory history, DeviceTable& devices,
                         const Allocations& allocations, std::vector<Build>& builds, bool everywhere,
                         const double& clock)
    : id_(id),
      sources_(std::move(sources)),
      history_(std::move(history)),
      devices_(devices),
      allocations_(allocations),
      builds_(builds),
      clock_(clock),
      on_(devices.size()) {
  for (const auto& [device, rates] : history_) seconds_spent_ += rates.earlier.seconds + rates.last.seconds;
  for (const DeviceId device : devices.ids()) {
    if (const auto found = history_.find(devices[device].key); found != history_.end())
      on_[index(device)].rate = clsel::learned_rate(found->second);
  }
  find_fastest();
  confirmed_ = fastest_.has_value();
  start_first_builds(everywhere ? HUGE_VAL : tuning::peer_ratio);
}

void KernelState::find_fastest() {
  const auto best = std::ranges::max_element(on_, {}, &OnDevice::rate);
  fastest_ = best->rate > 0 ? std::optional(device_at(static_cast<std::size_t>(best - on_.begin()))) : std::nullopt;
}

void KernelState::start_first_builds(double slowest_ratio) {
  double least_time = HUGE_VAL;
  double best_rate = 0;
  for (const DeviceId device : devices_.ids()) {
    const Profile& profile = devices_[device].device.profile;
    if (!devices_.usable(device)) continue;
    if (profile.measured()) least_time = std::min(least_time, profile.t_kernel);
    best_rate = std::max(best_rate, learned_rate(device));
  }
  for (const DeviceId device : devices_.ids()) {
    const double rate = learned_rate(device);
    const double ratio = rate > 0 ? best_rate / rate : devices_[device].device.profile.t_kernel / least_time;
    const bool like_best = fastest_ && alike(devices_.facts(device), devices_.facts(*fastest_));
    if ((ratio > slowest_ratio && !like_best) || stage(device) != Stage::unbuilt || !devices_.usable(device)) continue;
    on_[index(device)].first = true;
    ++first_builds_;
    build_on(device);
    builds_.back().in_background = sources_.in_background;
    if (source().verbatim) return;
  }
}

void KernelState::build_on(DeviceId device) {
  on_[index(device)].stage = Stage::building;
  on_[index(device)].start = clock_;
  Build& build = builds_.emplace_back(
      Build{device, id_, sources_.by_device.empty() ? source() : *sources_.by_device[index(device)]});
  if (!devices_[device].device.profile.limit.empty()) build.source.tasks.form = QueueForm::one_each;
}

void KernelState::built(const Built& event) {
  OnDevice& build = on_[index(event.device)];
  build.stage = event.error.empty() ? Stage::built : Stage::refused;
  if (event.error.empty()) least_group_limit_ = std::min(least_group_limit_, event.signature.max_group_size);
  build.end = clock_;
  build.signature = event.signature;
  build.error = event.error;
  // Some drivers do not name the parameters, so prefer one that does.
  const auto named = [](const KernelSignature& s) { return !s.parameters.empty() && !s.parameters[0].type.empty(); };
  if (event.error.empty() && (!first_built_ || (!named(signature()) && named(event.signature)))) {
    first_built_ = event.device;
    opaque_scalars_ = std::ranges::any_of(signature().parameters, [](const Parameter& parameter) {
      return parameter.kind == ParameterKind::unknown ||
             (parameter.kind == ParameterKind::scalar && scalar_bytes(parameter) == 0);
    });
  }
  if (std::exchange(build.first, false) && --first_builds_ == 0 && !first_built_ && !source().verbatim)
    start_first_builds(HUGE_VAL);
}

void KernelState::lose(DeviceId device) {
  if (stage(device) == Stage::building) built({device, id_, devices_[device].tally.note});
}

void KernelState::hurry(double patience_seconds) {
  if (!pending()) return;
  // A source that is slow to compile is so everywhere.
  const double usual = std::max(patience_seconds, first_built_ ? build_seconds(*first_built_) : 0);
  for (const DeviceId device : devices_.ids()) {
    const double seconds = build_seconds(device);
    if (!on_[index(device)].first || seconds < tuning::build_patience_ratio * usual) continue;
    if (!first_built_) return start_first_builds(HUGE_VAL);
    on_[index(device)].first = false;
    --first_builds_;
    devices_[device].tally.note = fmt::format("it was still building {} after {:.0f} s", source().label, seconds);
  }
}

double KernelState::build_seconds(DeviceId device) const {
  const OnDevice& build = on_[index(device)];
  return (build.stage == Stage::building ? clock_ : build.end) - build.start;
}

void KernelState::require_built() const {
  // Mesa links what it should refuse, so a limited device alone cannot vouch for a program that another has refused.
  const auto any_unlimited = [&](Stage wanted) {
    return std::ranges::any_of(devices_.ids(), [&](DeviceId device) {
      return stage(device) == wanted && !devices_.failed(device) && devices_[device].device.profile.limit.empty();
    });
  };
  if (first_built_ && (source().units.empty() || any_unlimited(Stage::built) || !any_unlimited(Stage::refused))) return;
  for (const DeviceId device : devices_.ids()) {
    if (!devices_.failed(device) && stage(device) == Stage::refused)
      throw Error(Fault::bad_input, on_[index(device)].error);
  }
  throw devices_.lack_of_devices(source().name);
}

void KernelState::settle(Launch& launch) const {
  try {
    check_launch(launch);
    check_arguments(launch, signature());
    Sizes limits = devices_.facts(*first_built_).max_local;
    std::uint64_t group_limit = signature().max_group_size;
    for (std::size_t i = 0; i < on_.size() && !launch.range.has_local(); ++i) {
      const DeviceFacts& facts = devices_.facts(device_at(i));
      for (std::size_t d = 0; d < 3; ++d) limits[d] = std::min(limits[d], facts.max_local[d]);
      group_limit =
          std::min(group_limit, on_[i].stage == Stage::built ? on_[i].signature.max_group_size : facts.max_group_size);
    }
    settle_local_size(launch, signature(), limits, group_limit);
  } catch (const Error& error) {
    fail(error.fault(), "cannot launch {}: {}", source().name, error.what());
  }
}

std::optional<Error> KernelState::misfit(const Launch& launch) const {
  std::string reasons;
  std::size_t failed = 0;
  for (const DeviceId device : devices_.ids()) {
    const auto reason = why_unfit(launch, device);
    if (!reason) return std::nullopt;
    reasons += fmt::format("\n  {}: {}", describe(devices_.facts(device)), *reason);
    failed += devices_.failed(device) ? 1 : 0;
  }
  if (failed == devices_.size()) return devices_.lack_of_devices(source().name);
  // With devices lost, the launch is not at fault.
  return Error(failed > 0 ? Fault::failed : Fault::bad_input,
               fmt::format("cannot launch {}: no device {} run it:{}", source().name, failed > 0 ? "is left to" : "can",
                           reasons));
}

std::optional<std::string> KernelState::why_unfit(const Launch& launch, DeviceId device) const {
  const OnDevice& build = on_[index(device)];
  if (devices_.failed(device)) return devices_[device].tally.note;
  if (build.stage == Stage::refused) return build.error;
  if (!build.refusals.empty()) {
    if (const auto found = build.refusals.find(shape_of(launch)); found != build.refusals.end()) return found->second;
  }
  const DeviceFacts& facts = devices_.facts(device);
  if (auto reason = clsel::why_unfit(launch, facts, build.stage == Stage::built ? &build.signature : nullptr))
    return reason;
  double bytes = 0;
  for_each_buffer(launch, [&](const BufferArgument& argument) { bytes += static_cast<double>(argument.buffer.bytes); });
  if (bytes <= static_cast<double>(std::min(facts.max_allocation_bytes, facts.memory_bytes))) return std::nullopt;
  std::string refusal =
      allocations_.plan(device, launch, signature(device), launch.range.whole(), reasons_whole(launch).empty()).refusal;
  return refusal.empty() ? std::nullopt : std::optional(std::move(refusal));
}

std::vector<Reason> KernelState::reasons_whole(const Launch& launch) const {
  std::vector<Reason> reasons = clsel::reasons_whole(launch);
  if (launch.speculative && unspeculated_left_ > 0)
    reasons.insert(reasons.end(), launch.findings->risks.begin(), launch.findings->risks.end());
  if (!has_merges(launch)) return reasons;
  std::map<BufferId, std::uint64_t> copies;
  for (const BufferArgument& piece : launch.pieces) {
    if (is_private(launch, piece.buffer.id))
      copies[piece.buffer.id] = reach(launch, piece.buffer.id, launch.range.whole()).size();
  }
  std::uint64_t bytes = 0;
  for (const auto& [buffer, size] : copies) bytes += size;
  const auto is_small = [&](DeviceId device) {
    const DeviceFacts& facts = devices_.facts(device);
    return bytes > std::min({tuning::most_merged_bytes, facts.max_allocation_bytes / 2,
                             facts.memory_bytes / tuning::merge_memory_ratio});
  };
  if (std::ranges::any_of(devices_.ids(), is_small)) {
    const BufferId largest =
        std::ranges::max_element(copies, {}, [](const auto& entry) { return entry.second; })->first;
    const auto position = static_cast<std::int32_t>(first_argument_with(launch, largest));
    reasons.push_back(
        {fmt::format("work-groups may meet in argument {}, and it is too large for each chunk to have a copy",
                     position),
         "let each work-group write a range that its id gives", position});
  }
  return reasons;
}

void KernelState::misspeculated() {
  unspeculated_ = std::min<std::uint64_t>(unspeculated_ * tuning::unspeculated_growth_ratio, UINT32_MAX);
  unspeculated_left_ = unspeculated_;
}

bool KernelState::may_be_refused(const Launch& launch) const {
  return (opaque_scalars_ || launch.range.group_size() > least_group_limit_) &&
         !accepted_shapes_.contains(shape_of(launch));
}

void KernelState::accepted(const Launch& launch) { accepted_shapes_.insert(shape_of(launch)); }

void KernelState::refused(const Launch& launch, DeviceId device, std::string error) {
  on_[index(device)].refusals[shape_of(launch)] = std::move(error);
}

bool KernelState::suits(DeviceId device, const AllocationPlan& plan) const {
  return std::ranges::all_of(plan.places, [&](const Place& place) {
    const bool whole = place.residence != Residence::passing && place.window == place.buffer.whole();
    return (whole || signature(device).shiftable) &&
           (place.residence == Residence::in_place) ==
               allocations_.in_place(device, place.buffer.id, signature(device));
  });
}

// A launch with other sizes or scalars may have more or less work for each work-item, which says nothing of the
// devices. So those that sat out keep their speeds relative to those that ran.
void KernelState::rescale_others(Efforts efforts, std::vector<double> before) {
  double change = 0;
  double compared = 0;
  for (const auto& [device, effort] : efforts) {
    if (const double old = std::exchange(before[index(device)], 0); old > 0 && effort.work > 0) {
      change += std::log(learned_rate(device) / old);
      ++compared;
    }
  }
  for (std::size_t i = 0; i < on_.size() && compared > 0; ++i) {
    if (before[i] == 0 || on_[i].rate == 0) continue;
    RateHistory& history = history_[devices_[device_at(i)].key];
    const double ratio = before[i] * std::exp(change / compared) / clsel::learned_rate(history);
    for (Effort* effort : {&history.earlier, &history.last, &history.outlier}) effort->work *= ratio;
    on_[i].rate = clsel::learned_rate(history);
  }
}

// A first timing may have met fresh pages or a compiler, and would keep its device from ever getting a second. So a
// device that sat out takes the rate of an equal one, unless several recent timings speak for its own.
void KernelState::share_with_equals(Efforts efforts) {
  const auto lead = std::ranges::max_element(efforts, {}, [](const auto& entry) { return entry.second.work; });
  if (lead == efforts.end() || lead->second.work == 0) return;
  for (const DeviceId device : devices_.ids()) {
    OnDevice& own = on_[index(device)];
    const bool proven = own.timings >= tuning::proving_timings && timings_ - own.last_timing < tuning::recent_timings;
    if (own.last_timing == timings_ || proven || !alike(devices_.facts(device), devices_.facts(lead->first))) continue;
    const RateHistory history = history_[devices_[lead->first].key];
    history_[devices_[device].key] = history;
    own.rate = clsel::learned_rate(history);
    own.timings = 0;
  }
}

void KernelState::ran(const Launch& launch, Efforts efforts) {
  // The time of a much smaller launch is mostly overhead, as in the last rounds of a reduction.
  double seconds = 0;
  for (const auto& [device, effort] : efforts) {
    seconds += effort.seconds;
    on_[index(device)].has_run = true;
  }
  const double items = launch.range.work_items();
  confirmed_ = fastest_.has_value();
  if (items * tuning::minor_launch_ratio <= largest_.work && seconds * tuning::surprise_ratio < largest_.seconds)
    return;
  if (items * tuning::retrial_ratio >= largest_.work || seconds > largest_.seconds) largest_ = {items, seconds};

  ++timings_;
  std::vector<double> before;
  for (const OnDevice& device : on_) before.push_back(device.rate);
  // When all are far off their rates, the launch is of another kind, for which the ranking may differ as well.
  const bool other_kind = std::ranges::all_of(efforts, [&](const auto& entry) {
    const double rate = learned_rate(entry.first);
    return rate > 0 && entry.second.work > 0 &&
           std::abs(std::log(entry.second.rate() / rate)) > std::log(tuning::surprise_ratio);
  });
  // A launch that turns out far shorter may be an exception, and one that is far longer leads to a split anyway.
  if (other_kind && !efforts.empty() && efforts[0].second.rate() > learned_rate(efforts[0].first)) confirmed_ = false;
  for (std::size_t i = 0; i < on_.size() && other_kind && !efforts.empty(); ++i) {
    history_[devices_[device_at(i)].key] = {};
    on_[i].rate = 0;
  }
  const bool whole = std::ranges::count_if(efforts, [](const auto& entry) { return entry.second.work > 0; }) == 1;
  for (const auto& [device, effort] : efforts) {
    RateHistory& history = history_[devices_[device].key];
    record(history, effort);
    OnDevice& own = on_[index(device)];
    own.rate = clsel::learned_rate(history);
    if (effort.work == 0) continue;
    ++own.timings;
    own.last_timing = timings_;
    own.timed_whole = whole;
  }
  std::pair work(launch.range.global, scalars_of(launch));
  if (std::exchange(last_work_, work) != work) rescale_others(efforts, std::move(before));
  share_with_equals(efforts);
  find_fastest();
}

// The devices together have a history like one device's. Its rounds are the runs that may still go by it.
double KernelState::recall_held_seconds() {
  const auto found = history_.find(devices_.key());
  if (found == history_.end() || found->second.rounds == 0) return 0;
  --found->second.rounds;
  return found->second.last.seconds;
}

void KernelState::store_held_seconds(double seconds) {
  if (seconds == 0 && !history_.contains(devices_.key())) return;
  RateHistory& stored = history_[devices_.key()];
  if (stored.last.seconds != seconds) stored = {.last = {1, seconds}, .rounds = seconds > 0 ? tuning::held_runs : 0};
}

bool KernelState::has_equal(DeviceId device) const {
  return std::ranges::any_of(devices_.ids(), [&](DeviceId other) {
    return other != device && devices_.usable(other) && !compete(devices_[other].cores, devices_[device].cores) &&
           alike(devices_.facts(other), devices_.facts(device));
  });
}

bool KernelState::untried(DeviceId device) const {
  return !has_run_on(device) && learned_rate(device) == 0 && stage(device) == Stage::built;
}

bool KernelState::worth_a_try(DeviceId device) const {
  return seconds_spent_ > tuning::well_used_seconds && untried(device);
}

}  // namespace clsel
