#include "engine/partitions.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "predict/forecast.hpp"

namespace clsel {
namespace {

// A smaller gain is likely to be noise.
constexpr double least_partition_gain = 0.04;
constexpr std::uint64_t longest_review_gap = 32;
// Scouts have no part in a partition.
constexpr double least_fair_share = 0.05;
// A device that waits this long for another, and longer than it works, does not wait for the next review.
constexpr double glaring_idle_seconds = 0.02;

bool needs_slice(const BufferArgument& argument) { return argument.sliced() && argument.access != Access::write; }

double joining_seconds(const Candidate& candidate) {
  return candidate.start_seconds + candidate.link_setup_seconds + candidate.upload_setup_seconds;
}

}  // namespace

std::size_t Partition::member_of(DeviceId device) const {
  const auto found = members_.find(device);
  return found != members_.end() ? found->second : devices_.size();
}

void Partition::start_measuring() {
  members_.clear();
  for (std::size_t i = 0; i < devices_.size(); ++i) members_[devices_[i]] = i;
  busy_seconds_.assign(devices_.size(), 0);
  seconds_ = longest_seconds_ = measured_ = 0;
}

void Partition::measure(const std::vector<Contribution>& contributions, double seconds) {
  // If a member sat out, the others' times say nothing of this partition.
  if (contributions.size() != devices_.size()) return;
  for (const Contribution& part : contributions) {
    const std::size_t member = member_of(part.device);
    if (member < devices_.size()) busy_seconds_[member] += part.busy_seconds * share(member) / part.share;
  }
  const auto [least, most] = std::ranges::minmax(contributions, {}, &Contribution::busy_seconds);
  if (most.busy_seconds - least.busy_seconds > std::max(least.busy_seconds, glaring_idle_seconds)) next_review_ = 0;
  longest_seconds_ += most.busy_seconds;
  seconds_ += seconds;
  ++measured_;
}

void Partition::adopt(std::vector<Contribution> contributions, double seconds) {
  const double least = least_fair_share / static_cast<double>(contributions.size());
  std::erase_if(contributions, [&](const Contribution& part) { return part.share < least; });
  std::ranges::sort(contributions, {}, &Contribution::position);
  devices_.clear();
  ends_.clear();
  for (const Contribution& part : contributions) {
    devices_.push_back(part.device);
    ends_.push_back((ends_.empty() ? 0 : ends_.back()) + part.share);
  }
  for (double& end : ends_) end /= ends_.back();
  provisional_ = true;
  start_measuring();
  measure(contributions, seconds);
}

// What the whole launch would take on each candidate, with its data in place.
std::vector<double> Partition::whole_seconds(const Work& work) const {
  std::vector<double> seconds(work.candidates.size());
  const Candidate* reference = nullptr;
  double reference_seconds = 0;
  for (std::size_t slot = 0; slot < seconds.size(); ++slot) {
    const Candidate& candidate = work.candidates[slot];
    const std::size_t member = member_of(candidate.device);
    seconds[slot] = member < devices_.size() && measured_ > 0 ? busy_seconds_[member] / measured_ / share(member) : 0;
    if (seconds[slot] > 0 && reference == nullptr)
      std::tie(reference, reference_seconds) = std::pair(&candidate, seconds[slot]);
  }
  for (std::size_t slot = 0; slot < seconds.size(); ++slot) {
    const Candidate& candidate = work.candidates[slot];
    if (seconds[slot] > 0) continue;
    if (reference == nullptr) {
      seconds[slot] = candidate.prior;
    } else if (candidate.learned_seconds > 0 && reference->learned_seconds > 0) {
      seconds[slot] = reference_seconds * candidate.learned_seconds / reference->learned_seconds;
    } else {
      seconds[slot] = reference_seconds * candidate.prior / reference->prior;
    }
  }
  return seconds;
}

double Partition::exchange_seconds(const Candidate& candidate) const {
  return exchange_seconds_ > 0 ? exchange_seconds_ : 4 * candidate.launch_seconds + 2 * candidate.round_trip_seconds;
}

Partition::Proposal Partition::propose(const Work& work, bool use_all, double horizon) const {
  const auto layers = static_cast<double>(work.layers);
  const std::vector<double> seconds = whole_seconds(work);
  std::vector<DeviceCost> costs;
  Proposal alone{{}, {1}, HUGE_VAL};
  for (std::size_t slot = 0; slot < seconds.size(); ++slot) {
    const Candidate& candidate = work.candidates[slot];
    const double joining = joining_seconds(candidate) / horizon;
    costs.push_back({.layer_seconds = seconds[slot] / layers,
                     .ready_seconds = exchange_seconds(candidate) + joining,
                     .least_seconds = static_cast<double>(candidate.fill_layers) * seconds[slot] / layers,
                     .core_pool = candidate.cores.pool,
                     .core_share = candidate.cores.kernel_share});
    if (const double total = seconds[slot] + candidate.launch_seconds + joining; total < alone.seconds) {
      alone = {{slot}, {1}, total};
    }
  }
  const Forecast team = use_all ? forecast_all(costs, layers) : forecast_best(costs, layers);
  if (!use_all && (team.devices.size() == 1 || team.seconds > (1 - least_partition_gain) * alone.seconds)) return alone;

  // Members keep their order, so that only the layers at the boundaries move.
  Proposal proposal{team.devices, {}, team.seconds};
  std::ranges::sort(proposal.slots, {},
                    [&](std::size_t slot) { return std::pair(member_of(work.candidates[slot].device), slot); });
  for (const std::size_t slot : proposal.slots) {
    const double working = std::max(team.seconds - costs[slot].ready_seconds, team.seconds / 100);
    proposal.ends.push_back((proposal.ends.empty() ? 0 : proposal.ends.back()) + working / seconds[slot]);
  }
  for (double& end : proposal.ends) end /= proposal.ends.back();
  return proposal;
}

double Partition::moving_seconds(const Work& work, const Proposal& proposal) const {
  double staying = 0;
  double layer_seconds = 0;
  for (std::size_t i = 0; i < proposal.slots.size(); ++i) {
    const Candidate& candidate = work.candidates[proposal.slots[i]];
    layer_seconds = std::max(layer_seconds, candidate.move_seconds);
    const std::size_t member = member_of(candidate.device);
    if (member == devices_.size()) continue;
    const double begin = std::max(i > 0 ? proposal.ends[i - 1] : 0, ends_[member] - share(member));
    staying += std::max(0.0, std::min(proposal.ends[i], ends_[member]) - begin);
  }
  for (const Candidate& candidate : work.candidates) {
    if (members_.contains(candidate.device)) layer_seconds = std::max(layer_seconds, candidate.move_seconds);
  }
  return (1 - staying) * static_cast<double>(work.layers) * layer_seconds;
}

bool Partition::review(const Work& work, bool use_all, std::uint64_t launch_number, std::uint64_t queued) {
  const std::uint64_t age = std::max<std::uint64_t>(launch_number - born_, 1);
  const auto horizon = static_cast<double>(std::max(age, queued));
  next_review_ = launch_number + std::clamp<std::uint64_t>(2 * age, 3, longest_review_gap);
  // The first launches of a partition also move its data, which says nothing of the later ones.
  if (devices_.size() > 1 && !provisional_ && measured_ >= 3)
    exchange_seconds_ = (seconds_ - longest_seconds_) / measured_;
  const Proposal proposal = propose(work, use_all, horizon);

  std::size_t able = 0;
  double current = 0;
  for (const Candidate& candidate : work.candidates) {
    const std::size_t member = member_of(candidate.device);
    if (member == devices_.size()) continue;
    ++able;
    const double overhead = devices_.size() > 1 ? exchange_seconds(candidate) : candidate.launch_seconds;
    if (measured_ > 0) current = std::max(current, busy_seconds_[member] / measured_ + overhead);
  }
  const double gain = current - proposal.seconds;
  const bool pays = gain > least_partition_gain * current && gain * horizon > 2 * moving_seconds(work, proposal);
  const bool too_many = std::exchange(provisional_, false) && proposal.slots.size() < devices_.size();
  const bool must = able < devices_.size() || too_many || (use_all && proposal.slots.size() != devices_.size());
  forecast_seconds_ = pays || must ? proposal.seconds : current;
  if (pays || must) {
    devices_.clear();
    for (const std::size_t slot : proposal.slots) devices_.push_back(work.candidates[slot].device);
    ends_ = proposal.ends;
  }
  start_measuring();
  return pays || must;
}

std::shared_ptr<Partition> Partitions::lookup(const Launch& launch) const {
  std::shared_ptr<Partition> partition;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    const auto found = partition || !needs_slice(argument) ? partitions_.end() : partitions_.find(argument.buffer.id);
    if (found != partitions_.end()) partition = found->second;
  });
  return partition;
}

Partition* Partitions::find(const Launch& launch) const { return lookup(launch).get(); }

Partition* Partitions::bind(const Launch& launch, std::uint64_t launch_number) {
  std::shared_ptr<Partition> partition = lookup(launch);
  if (!partition) partition = std::make_shared<Partition>(launch_number);
  bool bound = false;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (!argument.sliced()) return;
    partitions_[argument.buffer.id] = partition;
    bound = true;
  });
  return bound ? partition.get() : nullptr;
}

bool needs_slices(const Launch& launch) {
  bool needs = false;
  for_each_buffer(launch, [&](const BufferArgument& argument) { needs = needs || needs_slice(argument); });
  return needs;
}

}  // namespace clsel
