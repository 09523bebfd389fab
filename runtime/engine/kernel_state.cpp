#include "engine/kernel_state.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "model/error.hpp"
#include "model/validate.hpp"
#include "schedule/learner.hpp"

namespace clsel {
namespace {

// A device that is slower than this adds so little that its compiler runs only if a launch turns out to be long.
constexpr double peer_ratio = 20;
constexpr double build_patience = 3;
constexpr double unlimited = std::numeric_limits<double>::infinity();

}  // namespace

KernelState::KernelState(KernelId id, KernelSource source, KernelHistory history, Roster& roster,
                         const Memories& memories, bool everywhere)
    : id_(id),
      source_(std::move(source)),
      history_(std::move(history)),
      roster_(roster),
      memories_(memories),
      builds_(roster.size()) {
  for (const auto& [device, rates] : history_) seconds_spent_ += rates.earlier.seconds + rates.last.seconds;
  start_first_builds(everywhere ? unlimited : peer_ratio);
}

void KernelState::start_first_builds(double slowest_ratio) {
  double least_time = unlimited;
  double best_rate = 0;
  for (std::size_t i = 0; i < builds_.size(); ++i) {
    const Profile& profile = roster_.members[i].device.profile;
    if (roster_.failed(device_at(i))) continue;
    if (profile.measured()) least_time = std::min(least_time, profile.t_kernel);
    best_rate = std::max(best_rate, learned_rate(device_at(i)));
  }
  for (std::size_t i = 0; i < builds_.size(); ++i) {
    const double rate = learned_rate(device_at(i));
    const double ratio = rate > 0 ? best_rate / rate : roster_.members[i].device.profile.t_kernel / least_time;
    if (ratio > slowest_ratio || builds_[i].stage != Stage::unbuilt || roster_.failed(device_at(i))) continue;
    builds_[i].first = true;
    ++first_builds_;
    build_on(device_at(i));
  }
}

void KernelState::build_on(DeviceId device) {
  builds_[index(device)].stage = Stage::building;
  builds_[index(device)].start = roster_.now;
  Build build{id_, source_};
  if (!roster_[device].device.profile.limit.empty()) build.source.tasks.form = QueueForm::one_each;
  roster_.send(device, std::move(build));
}

void KernelState::built(DeviceId device, const Built& event) {
  DeviceBuild& build = builds_[index(device)];
  build.stage = event.error.empty() ? Stage::built : Stage::refused;
  build.end = roster_.now;
  build.signature = event.signature;
  build.error = event.error;
  // Some drivers do not name the parameters, so prefer one that does.
  const auto named = [](const KernelSignature& s) { return !s.parameters.empty() && !s.parameters[0].type.empty(); };
  if (event.error.empty() && (!first_built_ || (!named(signature()) && named(event.signature)))) first_built_ = device;
  if (std::exchange(build.first, false) && --first_builds_ == 0 && !first_built_) start_first_builds(unlimited);
}

void KernelState::lose(DeviceId device) {
  if (stage(device) == Stage::building) built(device, {id_, roster_.tally(device).note});
}

void KernelState::hurry() {
  if (!pending()) return;
  // A source that is slow to compile is so everywhere.
  const double usual = std::max(roster_.options.patience_seconds, first_built_ ? build_seconds(*first_built_) : 0);
  for (std::size_t i = 0; i < builds_.size(); ++i) {
    const double seconds = build_seconds(device_at(i));
    if (!builds_[i].first || seconds < build_patience * usual) continue;
    if (!first_built_) return start_first_builds(unlimited);
    builds_[i].first = false;
    --first_builds_;
    roster_.tally(device_at(i)).note = fmt::format("it was still building {} after {:.0f} s", source_.label, seconds);
  }
}

double KernelState::build_seconds(DeviceId device) const {
  const DeviceBuild& build = builds_[index(device)];
  return (build.stage == Stage::building ? roster_.now : build.end) - build.start;
}

void KernelState::require_built() const {
  // Mesa links what it should refuse, so a limited device alone cannot vouch for a program that another has refused.
  const auto any_unlimited = [&](Stage wanted) {
    for (std::size_t i = 0; i < builds_.size(); ++i) {
      if (builds_[i].stage == wanted && !roster_.failed(device_at(i)) &&
          roster_.members[i].device.profile.limit.empty())
        return true;
    }
    return false;
  };
  if (first_built_ && (source_.units.empty() || any_unlimited(Stage::built) || !any_unlimited(Stage::refused))) return;
  for (std::size_t i = 0; i < builds_.size(); ++i) {
    if (!roster_.failed(device_at(i)) && builds_[i].stage != Stage::built)
      throw Error(Fault::bad_input, builds_[i].error);
  }
  roster_.fail_for_lack_of_devices(source_.name);
}

void KernelState::settle(Launch& launch) const {
  try {
    check_launch(launch);
    check_arguments(launch, signature());
    Sizes limits = roster_[*first_built_].device.facts.max_local;
    std::uint64_t group_limit = signature().max_group_size;
    for (std::size_t i = 0; i < builds_.size() && !launch.range.has_local(); ++i) {
      const DeviceFacts& facts = roster_.members[i].device.facts;
      for (std::size_t d = 0; d < 3; ++d) limits[d] = std::min(limits[d], facts.max_local[d]);
      group_limit = std::min(
          group_limit, builds_[i].stage == Stage::built ? builds_[i].signature.max_group_size : facts.max_group_size);
    }
    settle_local_size(launch, signature(), limits, group_limit);
  } catch (const Error& error) {
    fail(error.fault(), "cannot launch {}: {}", source_.name, error.what());
  }
}

void KernelState::require_fit(const Launch& launch) const {
  std::string reasons;
  for (std::size_t i = 0; i < builds_.size(); ++i) {
    const auto reason = why_unfit(launch, device_at(i));
    if (!reason) return;
    reasons += fmt::format("\n  {}: {}", describe(roster_.members[i].device.facts), *reason);
  }
  // With devices lost, the launch is not at fault.
  const bool lost = std::ranges::any_of(roster_.summary.devices, &DeviceSummary::failed);
  fail(lost ? Fault::failed : Fault::bad_input, "cannot launch {}: no device {} run it:{}", source_.name,
       lost ? "is left to" : "can", reasons);
}

std::optional<std::string> KernelState::why_unfit(const Launch& launch, DeviceId device) const {
  const DeviceBuild& build = builds_[index(device)];
  if (roster_.failed(device)) return roster_.summary.devices[index(device)].note;
  if (build.stage == Stage::refused) return build.error;
  const DeviceFacts& facts = roster_[device].device.facts;
  if (auto reason = clsel::why_unfit(launch, facts, build.stage == Stage::built ? &build.signature : nullptr))
    return reason;
  double bytes = 0;
  for_each_buffer(launch, [&](const BufferArgument& argument) { bytes += static_cast<double>(argument.buffer.bytes); });
  if (bytes <= static_cast<double>(std::min(facts.max_allocation_bytes, facts.memory_bytes))) return std::nullopt;
  std::string refusal =
      memories_.lodge(device, launch, signature(device), launch.range.whole(), !why_whole(launch)).refusal;
  return refusal.empty() ? std::nullopt : std::optional(std::move(refusal));
}

bool KernelState::suits(DeviceId device, const Lodgings& lodgings) const {
  return std::ranges::all_of(lodgings.places, [&](const Place& place) {
    const bool whole = place.lodging != Lodging::passing && place.window == place.buffer.whole();
    return (whole || signature(device).shiftable) &&
           (place.lodging == Lodging::in_place) == memories_.in_place(device, place.buffer.id, signature(device));
  });
}

void KernelState::ran(const std::map<DeviceId, Effort>& efforts) {
  // When all are far off their rates, the launch is of another kind, for which the ranking may differ as well.
  const bool other_kind = std::ranges::all_of(efforts, [&](const auto& entry) {
    const double rate = learned_rate(entry.first);
    return rate > 0 && entry.second.work > 0 && std::abs(std::log2(entry.second.rate() / rate)) > 2;
  });
  for (std::size_t i = 0; i < roster_.size() && other_kind; ++i) history_[roster_.members[i].key] = {};
  for (const auto& [device, effort] : efforts) {
    builds_[index(device)].has_run = true;

    record(history_[roster_[device].key], effort);
  }
}

void KernelState::spend(double seconds) {
  const bool before = well_used();
  seconds_spent_ += seconds;
  if (!before && well_used()) habit.drop();
}

KernelSummary& KernelState::tally() {
  if (tally_ == nullptr) tally_ = &roster_.summary.kernels[source_.name];
  return *tally_;
}

double KernelState::learned_rate(DeviceId device) const {
  const auto found = history_.find(roster_[device].key);
  return found == history_.end() ? 0 : clsel::learned_rate(found->second);
}

}  // namespace clsel
