// A launch's second opinions. A witness runs another device's layers in private copies, either to compare the
// results or to find out whether a silent device merely has heavy work.

#include <algorithm>

#include "engine/launch_run.hpp"
#include "model/error.hpp"

namespace clsel {
namespace {

// How much longer than expected a chunk may take. A witness has timed the very same layers.
constexpr double unwitnessed_slack = 50;
constexpr double witnessed_slack = 20;
constexpr std::uint64_t timed_samples = 3;

}  // namespace

bool LaunchRun::fits_privately(std::size_t slot, Chunk chunk) const {
  const std::uint64_t limit = std::min(most_reduced_bytes, roster_[device_of(slot)].device.facts.max_allocation_bytes);
  return std::ranges::all_of(places_for(slot, {chunk, Purpose::vote}), [&](const Place& place) {
    return (place.lodging != Lodging::partial && place.lodging != Lodging::passing) || place.window.size() <= limit;
  });
}

// The fastest other device that `suits`.
std::optional<std::size_t> LaunchRun::find_witness(const std::function<bool(std::size_t)>& suits) const {
  const std::vector<Candidate>& candidates = schedule_.work().candidates;
  std::optional<std::size_t> best;
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    if (slots_[slot].lost || (best && candidates[slot].prior >= candidates[*best].prior)) continue;
    if (!kernel_.why_unfit(launch_, device_of(slot)) && suits(slot)) best = slot;
  }
  return best;
}

bool LaunchRun::add_witness(SpotCheck& check) {
  const auto witness = find_witness([&](std::size_t slot) {
    return !check.votes.contains(slot) && can_run(slot) && fits_privately(slot, check.chunk);
  });
  if (!witness) return false;
  check.votes[*witness];
  slots_[*witness].waiting.push_back({check.chunk, Purpose::vote, check.id});
  held_up_.insert(*witness);
  return true;
}

bool LaunchRun::start_spot_check(std::size_t slot, Chunk chunk, double now) {
  double& credit = roster_.members[index(device_of(slot))].check_credit;
  if (roster_.options.spot_share == 0 || schedule_.work().layers == 1) return false;
  credit = std::min(credit + roster_.options.spot_share, 2.0);
  SpotCheck check{.id = ++checks_started_, .owner = slot, .chunk = chunk, .sent = now};
  check.votes[slot];
  if (credit < 1 || !fits_privately(slot, chunk) || !add_witness(check)) return false;
  credit -= 1;
  slots_[slot].waiting.push_back({chunk, Purpose::vote, check.id});
  checks_[check.id] = std::move(check);
  return true;
}

void LaunchRun::voted(const Attempt& attempt, const Finished& event, double now) {
  const auto found = checks_.find(attempt.task.check);
  if (found == checks_.end() || stopped_ || !found->second.votes.contains(attempt.slot)) return;
  SpotCheck& check = found->second;
  check.votes[attempt.slot] = written_bytes(launch_, check.chunk, attempt.places, event.partials);
  if (attempt.slot == check.owner) check.timing = event.timing;
  settle_spot_check(check.id, now);
  resume(now);
}

void LaunchRun::settle_spot_check(std::uint64_t id, double now) {
  SpotCheck& check = checks_.at(id);
  if (!check.complete()) return;
  const SpotCheck::Verdict verdict = check.judge(launch_, roster_.options.tolerance);
  if (!verdict.decided && check.votes.size() < 3 && add_witness(check)) return;
  if (!verdict.decided && !verdict.difference.empty()) {
    std::string names;
    for (const auto& [slot, vote] : check.votes) names += "\n  " + describe(roster_[device_of(slot)].device.facts);
    fail(Fault::failed,
         "a spot check of {} found that {}, and no majority says who is right; if that is rounding, raise the "
         "tolerance:{}",
         kernel_.source().name, verdict.difference, names);
  }
  roster_.summary.spot_checks += verdict.decided ? 1 : 0;
  if (verdict.outvoted) {
    outvoted_ = {device_of(*verdict.outvoted), "two other devices outvoted it: " + verdict.difference};
    return stop();
  }
  SpotCheck settled = std::move(checks_.extract(id).mapped());
  auto bytes = settled.votes.at(settled.owner).value().begin();
  Attempt accepted{settled.owner, {settled.chunk}, {}, settled.sent};
  for_each_buffer(launch_, [&](const BufferArgument& argument) {
    if (!argument.writes()) return;
    const Extent extent{argument.buffer, footprint(argument, launch_.range, settled.chunk).writes};
    memories_.journal.guard(device_of(settled.owner), {extent}, false, false);
    memories_.coherence.wrote(extent, head_memory);
    roster_.chores.emplace_back(Deposit{argument, extent.range.begin, std::move(*bytes++)});
  });
  count(accepted, settled.timing, 0, now);
}

void LaunchRun::withdraw_from_checks(std::size_t slot, double now) {
  std::vector<std::uint64_t> others;
  for (auto& [id, check] : checks_) {
    if (check.owner != slot && check.votes.erase(slot) > 0) others.push_back(id);
  }
  std::erase_if(checks_, [&](const auto& entry) { return entry.second.owner == slot; });
  for (const std::uint64_t id : others) {
    if (!stopped_ && checks_.contains(id)) settle_spot_check(id, now);
  }
}

// How many times as long as on `other` a layer may take on `slot`, if the slot is given `slack`. It is never given
// less time than `other` would need.
double LaunchRun::allowed_ratio(std::size_t slot, std::size_t other, double slack) const {
  const Candidate& a = schedule_.work().candidates[slot];
  const Candidate& b = schedule_.work().candidates[other];
  return std::max(1.0, slack * (a.learned_seconds > 0 && b.learned_seconds > 0 ? a.learned_seconds / b.learned_seconds
                                                                               : a.prior / b.prior));
}

// Returns whether a witness has been asked, or can be once it is free.
bool LaunchRun::ask_for_timing(std::size_t slot, Attempt& attempt, double now) {
  const Chunk chunk = attempt.task.chunk;
  bool at_head = schedule_.work().layers > 1 && !stopped_;
  for_each_buffer(launch_, [&](const BufferArgument& argument) {
    at_head = at_head && memories_.coherence.holds({argument.buffer, footprint(argument, launch_.range, chunk).needs},
                                                   head_memory);
  });
  const auto sample_for = [&](std::size_t other) {
    return std::min(schedule_.work().candidates[other].fill_layers, chunk.count);
  };
  const auto able = [&](std::size_t other) {
    return at_head && other != slot && fits_privately(other, {chunk.end() - sample_for(other), sample_for(other)});
  };
  const auto witness =
      find_witness([&](std::size_t other) { return roster_[device_of(other)].unanswered == 0 && able(other); });
  if (!witness) return find_witness(able).has_value();
  const std::uint64_t layers = sample_for(*witness);
  for (std::uint64_t i = 0; i < std::min(timed_samples, chunk.count / layers); ++i) {
    const std::uint64_t first = chunk.first + (chunk.count - layers) * (2 * i + 1) / (2 * timed_samples);
    slots_[*witness].waiting.push_back({{first, layers}, Purpose::timing, slot});
  }
  attempt.witness = witness;
  send_waiting(*witness, now);
  return true;
}

void LaunchRun::timed(const Attempt& attempt, const Finished& event) {
  const auto suspect = static_cast<std::size_t>(attempt.task.check);
  const double layer_seconds = event.timing.kernel.seconds() / static_cast<double>(attempt.task.chunk.count);
  double& allowed = slots_[suspect].witnessed_layer_seconds;
  allowed = std::max({allowed, layer_seconds * allowed_ratio(suspect, attempt.slot, witnessed_slack), 1e-12});
}

bool LaunchRun::overdue(DeviceId device, double excess_seconds, double now) {
  const std::size_t slot = slot_of_.at(device);
  Attempt* oldest = nullptr;
  AttemptId oldest_id{};
  for (auto& [id, attempt] : attempts_) {
    if (attempt.slot == slot && (oldest == nullptr || id < oldest_id))
      std::tie(oldest_id, oldest) = std::pair(id, &attempt);
  }
  if (oldest == nullptr) return false;
  // A launch in one piece is as it was before, or else unknown.
  double layer_seconds = schedule_.work().layers == 1 ? unwitnessed_slack * kernel_.habit.seconds_if_same(launch_)
                         : explores_                  ? 0
                                     : unwitnessed_slack * schedule_.work().candidates[slot].learned_seconds;
  for (std::size_t other = 0; other < slots_.size(); ++other) {
    layer_seconds =
        std::max(layer_seconds, slots_[other].slowest_layer_seconds * allowed_ratio(slot, other, unwitnessed_slack));
  }
  const auto layers = static_cast<double>(oldest->task.chunk.count);
  if (excess_seconds < layers * std::max(layer_seconds, slots_[slot].witnessed_layer_seconds)) return false;
  if (oldest->witness && !slots_[*oldest->witness].lost) {
    return slots_[*oldest->witness].waiting.empty() && roster_[device_of(*oldest->witness)].unanswered == 0;
  }
  // Others' results may yet show that the work has become heavier.
  const bool others_at_work = std::ranges::any_of(attempts_, [&](const auto& entry) {
    return now - roster_[device_of(entry.second.slot)].silent_since < roster_.options.patience_seconds;
  });
  if (ask_for_timing(slot, *oldest, now) || others_at_work) return false;
  if (layer_seconds == 0)
    layer_seconds =
        unwitnessed_slack * schedule_.work().candidates[slot].learned_seconds * (schedule_.work().layers > 1 ? 1 : 0);
  return layer_seconds > 0 && excess_seconds > layers * layer_seconds;
}

}  // namespace clsel
