#include "schedule/partitions.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "model/tuning.hpp"

namespace clsel {
namespace {

// Scouts have no part in a partition.
constexpr double least_fair_share = 0.05;
// The launches between two reviews grow with a partition's age. Fewer than the least show only noise.
constexpr std::uint64_t least_measured = 3;
constexpr std::uint64_t most_measured = 12;
// A device that waits this long for another, and longer than it works, does not wait for the next review.
constexpr double glaring_idle_seconds = 0.02;
// Nor do members of which one has worked this many times the mean, in the least number of launches.
constexpr double lopsided_ratio = 1.5;
// A difference of so many standard errors is taken for real.
constexpr double significant_errors = 3;

bool needs_slice(const BufferArgument& argument) { return argument.sliced() && argument.access != Access::write; }

}  // namespace

std::size_t Partition::member_of(DeviceId device) const {
  const auto found = members_.find(device);
  return found != members_.end() ? found->second : devices_.size();
}

void Partition::index_members() {
  for (double& end : ends_) end /= ends_.back();
  for (std::size_t i = 0; i < devices_.size(); ++i) members_[devices_[i]] = i;
  busy_seconds_.assign(devices_.size(), 0);
  deviations_.assign(devices_.size(), {});
}

Partition Partition::propose(std::span<const Offer> offers, bool use_all, const Partition* earlier) {
  std::vector<DeviceCost> costs;
  for (const Offer& offer : offers) costs.push_back(offer.cost);
  Forecast team = use_all ? forecast_all(costs, 1) : forecast_best(costs, 1);
  // Members keep their order, so that only the layers at the boundaries move.
  std::ranges::sort(team.devices, {}, [&](std::size_t i) {
    return std::pair(earlier != nullptr ? earlier->member_of(offers[i].device) : 0, i);
  });
  Partition made;
  made.seconds_ = team.seconds;
  for (const std::size_t i : team.devices) {
    const double working = std::max(team.seconds - costs[i].ready_seconds, team.seconds / 100);
    made.devices_.push_back(offers[i].device);
    made.ends_.push_back((made.ends_.empty() ? 0 : made.ends_.back()) + working / costs[i].layer_seconds);
  }
  made.index_members();
  return made;
}

Partition Partition::adopt(std::vector<Contribution> contributions) {
  const double least = least_fair_share / static_cast<double>(contributions.size());
  std::erase_if(contributions, [&](const Contribution& part) { return part.share < least; });
  std::ranges::sort(contributions, {}, &Contribution::position);
  Partition made;
  for (const Contribution& part : contributions) {
    made.devices_.push_back(part.device);
    made.ends_.push_back((made.ends_.empty() ? 0 : made.ends_.back()) + part.share);
  }
  made.index_members();
  made.urgent_ = true;
  return made;
}

bool Partition::measure(std::span<const Contribution> contributions) {
  // If a member sat out, the others' times say nothing of this partition.
  if (contributions.size() != devices_.size()) return false;
  const auto log_pace = [](const Contribution& part) { return std::log(part.busy_seconds / part.share); };
  double usual = 0;
  for (const Contribution& part : contributions) usual += log_pace(part) / static_cast<double>(devices_.size());
  for (const Contribution& part : contributions) {
    const std::size_t member = member_of(part.device);
    if (member == devices_.size()) continue;
    busy_seconds_[member] += part.busy_seconds * share(member) / part.share;
    deviations_[member].sum += log_pace(part) - usual;
    deviations_[member].squares += std::pow(log_pace(part) - usual, 2);
  }
  ++measured_;
  const auto [least, most] = std::ranges::minmax(contributions, {}, &Contribution::busy_seconds);
  const bool glaring = most.busy_seconds - least.busy_seconds > std::max(least.busy_seconds, glaring_idle_seconds);
  const double mean = std::reduce(busy_seconds_.begin(), busy_seconds_.end()) / static_cast<double>(devices_.size());
  const bool lopsided = measured_ == least_measured && std::ranges::max(busy_seconds_) > lopsided_ratio * mean;
  return (glaring || lopsided) && !std::exchange(urgent_, true);
}

// Of a member's mean time, as a logarithm, from how the members' times have varied from launch to launch.
double Partition::standard_error() const {
  if (measured_ < 2) return 0;
  const auto launches = static_cast<double>(measured_);
  double squares = 0;
  for (const Deviation& member : deviations_) squares += member.squares - member.sum * member.sum / launches;
  return std::sqrt(std::max(squares, 0.0) / static_cast<double>(devices_.size()) / (launches - 1) / launches);
}

// The members' own times take the place of their rates. They cover all kernels that follow the partition, and show
// work that is heavier in some places than in others. A time that differs by no more than noise is passed over. Noise
// comes in spells, so a peer's must differ in two reviews in a row.
void Partition::use_measurements(std::vector<Offer>& offers) {
  double offered = 0;
  double measured = 0;
  const auto own_seconds = [&](const Offer& offer) {
    const std::size_t member = member_of(offer.device);
    return member < devices_.size() && busy_seconds_[member] > 0
               ? busy_seconds_[member] / static_cast<double>(measured_) / share(member)
               : 0;
  };
  for (const Offer& offer : offers) {
    offered += own_seconds(offer) > 0 ? offer.cost.layer_seconds : 0;
    measured += own_seconds(offer);
  }
  // Peers start from the mean of their offers, whose own rates rest on fewer launches than these times.
  const auto is_measured_peer = [&](const Offer& offer) { return offer.peer && own_seconds(offer) > 0; };
  const auto peers = static_cast<double>(std::ranges::count_if(offers, is_measured_peer));
  double peer_seconds = 0;
  for (const Offer& offer : offers) peer_seconds += is_measured_peer(offer) ? offer.cost.layer_seconds / peers : 0;
  const double noise = significant_errors * standard_error();
  for (std::size_t i = 0; i < offers.size() && measured > 0; ++i) {
    DeviceCost& cost = offers[i].cost;
    if (is_measured_peer(offers[i])) cost.layer_seconds = peer_seconds;
    cost.layer_seconds *= measured / offered;
    cost.least_seconds *= measured / offered;
    const double own = own_seconds(offers[i]);
    if (own == 0) continue;
    const double excess = std::log(own / cost.layer_seconds);
    const double before = offers[i].peer ? std::exchange(last_excesses_[offers[i].device], excess) : excess;
    const double agreed = std::clamp(excess, std::min(before, 0.0), std::max(before, 0.0));
    if (std::abs(agreed) > noise) cost.layer_seconds *= std::exp(agreed);
  }
}

double Partition::staying_share(const Partition& other) const {
  double staying = 0;
  for (std::size_t i = 0; i < other.devices_.size(); ++i) {
    const std::size_t member = member_of(other.devices_[i]);
    if (member == devices_.size()) continue;
    const double begin = std::max(other.ends_[i] - other.share(i), ends_[member] - share(member));
    staying += std::max(0.0, std::min(other.ends_[i], ends_[member]) - begin);
  }
  return staying;
}

std::optional<double> Partition::review(std::vector<Offer> offers, bool use_all, double moving_seconds,
                                        std::uint64_t queued) {
  const auto able = static_cast<std::size_t>(
      std::ranges::count_if(offers, [&](const Offer& offer) { return members_.contains(offer.device); }));
  const bool must = able < devices_.size() || (use_all && offers.size() != devices_.size());
  // One that no launch has followed yet is only what some trial left behind.
  if (!must && !urgent_ && age_ > 0 && measured_ < std::clamp(age_ / 16, least_measured, most_measured))
    return std::nullopt;
  use_measurements(offers);
  Partition proposal = propose(offers, use_all, this);

  double current = 0;
  for (const auto& [device, cost, peer] : offers) {
    if (const std::size_t member = member_of(device); member < devices_.size())
      current = std::max(current, cost.ready_seconds + share(member) * cost.layer_seconds);
  }
  const double gain = current - proposal.seconds_;
  const auto horizon = static_cast<double>(std::max({age_, queued, std::uint64_t{1}}));
  const bool pays = gain > tuning::least_partition_gain_share * current &&
                    gain * horizon > 2 * (1 - staying_share(proposal)) * moving_seconds;
  proposal.age_ = age_;
  proposal.last_excesses_ = last_excesses_;
  if (must || pays) *this = std::move(proposal);
  std::ranges::fill(busy_seconds_, 0);
  std::ranges::fill(deviations_, Deviation{});
  measured_ = 0;
  urgent_ = false;
  return must || pays ? std::optional(current / seconds_) : std::nullopt;
}

std::shared_ptr<Partition> Partitions::find(const Launch& launch) const {
  std::shared_ptr<Partition> partition;
  std::pair<bool, std::uint64_t> best;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    const auto found = argument.sliced() ? partitions_.find(argument.buffer.id) : partitions_.end();
    const std::pair weight(needs_slice(argument), argument.buffer.bytes);
    if (found != partitions_.end() && weight > best)
      std::tie(partition, best) = std::pair(found->second.partition, weight);
  });
  return partition;
}

std::uint64_t Partitions::bytes_with(const std::shared_ptr<Partition>& partition) const {
  std::uint64_t bytes = 0;
  for (const auto& [buffer, binding] : partitions_) bytes += binding.partition == partition ? binding.bytes : 0;
  return bytes;
}

void Partitions::bind(const Launch& launch, const std::shared_ptr<Partition>& partition) {
  std::vector<std::shared_ptr<Partition>> left;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (!argument.sliced()) return;
    Binding before = std::exchange(partitions_[argument.buffer.id], {partition, argument.buffer.bytes});
    if (before.partition && before.partition != partition && needs_slice(argument))
      left.push_back(std::move(before.partition));
  });
  for (const std::shared_ptr<Partition>& other : left) {
    if (bytes_with(other) > bytes_with(partition)) continue;
    for (auto& [buffer, binding] : partitions_) {
      if (binding.partition == other) binding.partition = partition;
    }
  }
}

bool needs_slices(const Launch& launch) {
  bool needs = false;
  for_each_buffer(launch, [&](const BufferArgument& argument) { needs = needs || needs_slice(argument); });
  return needs;
}

}  // namespace clsel
