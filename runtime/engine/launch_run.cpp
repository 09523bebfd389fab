#include "engine/launch_run.hpp"

#include <algorithm>

#include "engine/private_results.hpp"

namespace clsel {
namespace {

using Stage = KernelState::Stage;

}  // namespace

LaunchRun::LaunchRun(const Launch& launch, const Placement& placement, KernelState& kernel,
                     const EngineOptions& options, DeviceTable& devices, std::vector<double>& check_credits)
    : launch_(launch),
      placement_(placement),
      kernel_(kernel),
      options_(options),
      devices_(devices),
      check_credits_(check_credits),
      schedule_(placement.scheduler, placement.work),
      first_layer_((launch.range.layers() - placement.work.layers) / 2),
      has_private_results_(options.spot_share > 0),
      sent_(placement.allocations.size()),
      lost_(sent_.size()),
      slots_left_(sent_.size()) {
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    has_private_results_ = has_private_results_ || argument.shares_result();
  });
  if (edge_layers(launch_) > 0) keep_together();
}

bool LaunchRun::can_run(std::size_t slot) const {
  const DeviceId device = placement_.device(slot);
  return kernel_.stage(device) == Stage::built && !kernel_.why_unfit(launch_, device) &&
         kernel_.suits(device, placement_.allocations[slot]);
}

void LaunchRun::assign(const std::vector<Assignment>& assignments) {
  for (auto [slot, chunk] : assignments) {
    chunk.first += first_layer_;
    if (!start_spot_check(slot, chunk)) waiting_[slot].push_back({slot, chunk});
  }
}

std::vector<LaunchRun::Request> LaunchRun::take_requests(double now) {
  if (!std::exchange(started_, true)) assign(schedule_.start(now));
  std::vector<Request> requests;
  // A slot that gives up may hand its layers to an earlier one.
  for (std::size_t left = SIZE_MAX; !stopped_ && std::exchange(left, slots_left_) != slots_left_;) {
    for (auto next = waiting_.begin(); next != waiting_.end();) {
      request(next->first, requests, now);
      next = next->second.empty() ? waiting_.erase(next) : std::next(next);
    }
  }
  under_way_ += requests.size();
  return requests;
}

void LaunchRun::request(std::size_t slot, std::vector<Request>& requests, double now) {
  const DeviceId device = placement_.device(slot);
  if (const auto reason = kernel_.why_unfit(launch_, device)) {
    devices_[device].tally.note = *reason;
    return give_up(slot, now);
  }
  if (kernel_.stage(device) == Stage::unbuilt) kernel_.build_on(device);
  if (kernel_.stage(device) == Stage::building) {
    // A compiler that is still at work must not hold up the end of the launch.
    if (schedule_.unassigned() == 0 && schedule_.layers_done() > 0 && slots_left_ > 1) give_up(slot, now);
    return;
  }
  // The build may have shown that the device cannot work as its allocations assumed.
  if (!sent_[slot] && !can_run(slot)) return give_up(slot, now);
  std::deque<Request>& waiting = waiting_.at(slot);
  for (; !waiting.empty() && !(hesitant_ && sent_[slot] && devices_.stages(device)); waiting.pop_front()) {
    Request& next = requests.emplace_back(std::move(waiting.front()));
    next.places = places_for(slot, next.chunk, next.check != 0);
    next.tentative = next.check != 0 || (launch_.speculative && next.chunk != launch_.range.whole());
    sent_[slot] = true;
  }
}

std::vector<Place> LaunchRun::places_for(std::size_t slot, Chunk chunk, bool in_private) const {
  const AllocationPlan& plan = placement_.allocations[slot];
  return in_private ? private_places_of(plan, launch_, chunk, kernel_.signature(placement_.device(slot)).shiftable)
                    : places_of(plan, launch_, chunk);
}

std::optional<LaunchRun::Accepted> LaunchRun::finished(const Request& request, Finished result,
                                                       std::vector<Deposit>& deposits, double now) {
  go_ahead();
  --under_way_;
  if (request.tentative && stopped_) return std::nullopt;
  if (request.check == 0) return accept(request, std::move(result), deposits, now);
  SpotCheck& check = checks_.at(request.check);
  check.votes[request.slot] = std::move(result);
  return settle_spot_check(check, deposits, now);
}

std::optional<LaunchRun::Accepted> LaunchRun::accept(const Request& request, Finished result,
                                                     std::vector<Deposit>& deposits, double now) {
  const bool holds = launch_.speculative && request.tentative;
  if (holds && claims_launch(launch_, result) && ++claims_ > 1) {
    stop();
    return std::nullopt;
  }
  add_deposits(launch_, request.chunk, request.places, std::move(result.partials), holds ? held_deposits_ : deposits);
  const ChunkTiming& timing = result.timing;
  const Sample sample{request.chunk.count, timing.kernel.seconds(), timing.busy_seconds, timing.compile_seconds};
  assign(schedule_.finished(request.slot, sample, now));
  if (holds && done()) deposits = std::move(held_deposits_);
  const Accepted accepted{request.slot, request.chunk, timing};
  if (request.tentative) unsettled_.push_back(accepted);
  return accepted;
}

// Only a slot that has had no chunk gives up, and no spot check counts on such a one.
void LaunchRun::give_up(std::size_t slot, double now) {
  std::vector<Chunk> chunks;
  for (const Request& request : std::exchange(waiting_.at(slot), {}))
    chunks.push_back({request.chunk.first - first_layer_, request.chunk.count});
  if (!lost_[slot]) --slots_left_;
  lost_[slot] = true;
  assign(schedule_.lost(slot, chunks, now));
}

double LaunchRun::fraction_done() const {
  return static_cast<double>(schedule_.layers_done()) / static_cast<double>(schedule_.work().layers);
}

}  // namespace clsel
