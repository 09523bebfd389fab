// Spot checks: a second device runs another's chunk in private copies, and the results are compared.

#include <algorithm>
#include <cmath>

#include "engine/launch_run.hpp"

namespace clsel {

bool LaunchRun::fits_privately(std::size_t slot, Chunk chunk) const {
  const std::uint64_t limit = devices_.facts(placement_.device(slot)).max_allocation_bytes;
  return can_run(slot) && std::ranges::all_of(places_for(slot, chunk, true), [&](const Place& place) {
           return (place.residence != Residence::partial && place.residence != Residence::passing) ||
                  (reach(launch_, place.buffer.id, chunk).size() <= most_reduced_bytes && place.window.size() <= limit);
         });
}

// The fastest device that has not voted yet.
bool LaunchRun::add_voter(SpotCheck& check) {
  const std::vector<Candidate>& candidates = placement_.work.candidates;
  std::optional<std::size_t> best;
  for (std::size_t slot = 0; slot < candidates.size(); ++slot) {
    if (lost_[slot] || (best && candidates[slot].prior >= candidates[*best].prior)) continue;
    if (!check.votes.contains(slot) && fits_privately(slot, check.chunk)) best = slot;
  }
  if (!best) return false;
  check.votes[*best];
  waiting_[*best].push_back({*best, check.chunk, check.id});
  return true;
}

bool LaunchRun::start_spot_check(std::size_t slot, Chunk chunk) {
  // A second run would print a second time.
  if (options_.spot_share == 0 || kernel_.prints()) return false;
  double& credit = check_credits_[index(placement_.device(slot))];
  if (credit < HUGE_VAL) credit = std::min(credit + options_.spot_share, 2.0);
  SpotCheck check{.id = ++checks_started_, .owner = slot, .chunk = chunk};
  check.votes[slot];
  if (credit < 1 || !fits_privately(slot, chunk) || !add_voter(check)) return false;
  credit -= 1;
  waiting_[slot].push_back({slot, chunk, check.id});
  checks_[check.id] = std::move(check);
  return true;
}

std::optional<LaunchRun::Accepted> LaunchRun::settle_spot_check(SpotCheck& check, std::vector<Deposit>& deposits,
                                                                double now) {
  if (!check.complete()) return std::nullopt;
  const SpotCheck::Verdict verdict = check.judge(launch_, options_.tolerance);
  if (!verdict.decided && check.votes.size() < 3 && add_voter(check)) return std::nullopt;
  // Where stores may meet, a healthy device may give another result. So the majority's counts, and the odd one is only
  // doubted.
  const bool may_race = has_merges(launch_);
  if (may_race && !verdict.difference.empty()) {
    const DeviceId odd = placement_.device(verdict.outvoted.value_or(check.owner));
    if (std::exchange(check_credits_[index(odd)], HUGE_VAL) < HUGE_VAL) {
      doubted_ = {odd, verdict.difference};
      stop();
      return std::nullopt;
    }
  } else if (!verdict.decided && !verdict.difference.empty()) {
    std::string names;
    for (const auto& [slot, vote] : check.votes) names += "\n  " + describe(devices_.facts(placement_.device(slot)));
    fail(Fault::failed,
         "a spot check of {} found that {}, and no majority says who is right; if that is rounding, raise the "
         "tolerance:{}",
         kernel_.source().name, verdict.difference, names);
  }
  checks_passed_ += verdict.decided ? 1 : 0;
  if (verdict.outvoted && !may_race) {
    outvoted_ = {placement_.device(*verdict.outvoted), "two other devices outvoted it: " + verdict.difference};
    stop();
    return std::nullopt;
  }
  SpotCheck settled = std::move(checks_.extract(check.id).mapped());
  const auto trusted =
      verdict.outvoted != settled.owner
          ? settled.votes.find(settled.owner)
          : std::ranges::find_if(settled.votes, [&](const auto& vote) { return vote.first != settled.owner; });
  const ChunkTiming timing = settled.votes.at(settled.owner).value().timing;
  Finished result = std::move(trusted->second).value();
  result.timing = timing;
  const Request request{settled.owner, settled.chunk, settled.id, places_for(settled.owner, settled.chunk, true), true};
  const std::optional<Accepted> accepted = accept(request, std::move(result), deposits, now);
  if (accepted) unsettled_.back().slot = trusted->first;
  return accepted;
}

}  // namespace clsel
