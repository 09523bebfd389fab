// A launch's second opinions. A witness runs another device's chunk in private copies, and the results are compared.

#include <algorithm>

#include "engine/launch_run.hpp"

namespace clsel {

bool LaunchRun::fits_privately(std::size_t slot, Chunk chunk) const {
  const std::uint64_t limit =
      std::min(most_reduced_bytes, devices_.facts(placement_.device(slot)).max_allocation_bytes);
  return can_run(slot) && std::ranges::all_of(places_for(slot, chunk, true), [&](const Place& place) {
           return (place.residence != Residence::partial && place.residence != Residence::passing) ||
                  place.window.size() <= limit;
         });
}

// The fastest device that has not voted yet.
bool LaunchRun::add_witness(SpotCheck& check) {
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
  if (options_.spot_share == 0) return false;
  double& credit = check_credits_[index(placement_.device(slot))];
  credit = std::min(credit + options_.spot_share, 2.0);
  SpotCheck check{.id = ++checks_started_, .owner = slot, .chunk = chunk};
  check.votes[slot];
  if (credit < 1 || !fits_privately(slot, chunk) || !add_witness(check)) return false;
  credit -= 1;
  waiting_[slot].push_back({slot, chunk, check.id});
  checks_[check.id] = std::move(check);
  return true;
}

std::optional<LaunchRun::Accepted> LaunchRun::settle_spot_check(SpotCheck& check, std::vector<Deposit>& deposits,
                                                                double now) {
  if (!check.complete()) return std::nullopt;
  const SpotCheck::Verdict verdict = check.judge(launch_, options_.tolerance);
  if (!verdict.decided && check.votes.size() < 3 && add_witness(check)) return std::nullopt;
  if (!verdict.decided && !verdict.difference.empty()) {
    std::string names;
    for (const auto& [slot, vote] : check.votes) names += "\n  " + describe(devices_.facts(placement_.device(slot)));
    fail(Fault::failed,
         "a spot check of {} found that {}, and no majority says who is right; if that is rounding, raise the "
         "tolerance:{}",
         kernel_.source().name, verdict.difference, names);
  }
  checks_passed_ += verdict.decided ? 1 : 0;
  if (verdict.outvoted) {
    outvoted_ = {placement_.device(*verdict.outvoted), "two other devices outvoted it: " + verdict.difference};
    stop();
    return std::nullopt;
  }
  SpotCheck settled = std::move(checks_.extract(check.id).mapped());
  auto bytes = settled.votes.at(settled.owner).value().begin();
  for_each_buffer(launch_, [&](const BufferArgument& argument) {
    if (argument.writes())
      deposits.push_back({argument, footprint(argument, launch_.range, settled.chunk).writes, std::move(*bytes++)});
  });
  return accept(settled.owner, settled.chunk, settled.timing, now);
}

}  // namespace clsel
