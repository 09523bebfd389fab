// The adaptive policy. The most promising device runs a short trial of growing chunks. A forecast from its times then
// says which other devices are worth starting, and is renewed as results come in. Chunks are as short as their
// overhead allows, and shrink towards the forecast end so that all devices finish together.

#include <algorithm>
#include <cmath>
#include <utility>

#include "model/tuning.hpp"
#include "schedule/estimates.hpp"
#include "schedule/policy.hpp"

namespace clsel {
namespace {

// A name that ends in _parts is a divisor: 32 parts of a share means a thirty-second of it. A fair share is the launch
// divided by the number of devices.

// ---- The trial ----

// The first chunk, as a part of a fair share.
constexpr double trial_share = 1.0 / 512;
// No chunk is more than this many times the device's last one, so a wrong estimate shows before it costs much.
constexpr double growth = 4;
// A trial chunk is at most this part of the launch.
constexpr double largest_trial_parts = 12;
// The others idle during the trial, so it ends after this part of a fair share. That also bounds an untimed device's
// chunk.
constexpr double trial_parts = 32;
// Learned rates replace the trial of a launch that takes this long, if either its first chunk would exceed the given
// part of a fair share, or all devices can be set up in the given time.
constexpr double least_untried_seconds = 0.02;
constexpr double long_trial_parts = 128;
constexpr double cheap_setup_seconds = 1e-3;
// Without learned rates, a device must seem this many times faster to lead across a link, or before it is started.
constexpr double remote_lead_ratio = 8;
constexpr double unstarted_lead_ratio = 100;

// ---- The forecast ----

// It is renewed after as many results as this part of the devices.
constexpr std::size_t replanning_parts = 8;
// The prediction is fixed once this part of the run is over: with all devices timed, and without.
constexpr double prediction_share = 0.1;
constexpr double unproven_prediction_share = 0.5;
// A device that is late is taken to need this part of its delay again.
constexpr double lateness_parts = 4;
// If no second device would pay with this many times the remaining work, none ever will.
constexpr double heaviest_rest_ratio = 1e6;

// ---- Devices that may be faster than they seem ----

// What trying one may cost, as a part of the remaining time. A sharer, which competes for the cores of another, slows
// that one meanwhile.
constexpr double exploring_share = 0.1;
constexpr double sharer_exploring_share = 0.02;
// A sharer is judged by one chunk, which must stand out from the jitter of launching.
constexpr double sharer_sample_seconds = 4e-3;
// An untimed device's chunk should take at most this part of the remaining time.
constexpr double cautious_parts = 100;

// ---- Chunks that a device holds at once ----

// One runs and one waits. With copies that overlap, a third is on its way. A lone device has no others to wait for.
constexpr std::uint64_t plain_depth = 2;
constexpr std::uint64_t pipelined_depth = 3;
constexpr std::uint64_t lone_depth = 4;
// A link counts as a stage of the pipeline if it is busy for this part of the time.
constexpr double pipelined_link_share = 0.1;

// ---- Sizes of chunks ----

// For a device that nobody will join.
constexpr double longest_solo_seconds = 2;
// A kernel that takes this many times as long as its copies gets only a first and a last chunk of the given part.
constexpr double kernel_bound_ratio = 6;
constexpr double edge_parts = 8;
// Other streams start and end with this part of their usual chunk.
constexpr double ramp_parts = 4;
// A chunk takes at least this many times the cost of launching it. Where that is safe, it also takes as many round
// trips, and the second figure times its overhead.
constexpr double least_overhead_ratio = 4;
constexpr double wanted_overhead_ratio = 200;
// In a long launch, chunks grow to this part of the time so far.
constexpr double elapsed_parts = 32;
// Chunks up to this part of a fair share cannot hold up the end by much.
constexpr double harmless_parts = 64;
// What its private copies may add to a chunk.
constexpr double private_share = 0.05;
// Work is regular if it takes what earlier launches have taught, within this share.
constexpr double regular_tolerance_share = 0.2;
// A chunk is at most these parts of what remains for its device, of the launch, and of its device's share.
struct ChunkLimits {
  double remaining_parts;
  double launch_parts;
  double share_parts;
};
constexpr ChunkLimits regular_limits{2, 4, 3};
constexpr ChunkLimits irregular_limits{3, 6, 48};
// A device with over half of irregular work may take this part of it, unless it has been faster than its learned rate
// by the given ratio, which means that the heavy layers are still to come.
constexpr double dominant_share_parts = 20;
constexpr double light_work_ratio = 4;

class Adaptive final : public Policy {
 public:
  explicit Adaptive(const Work& work)
      : work_(work), lead_(most_promising(work)), estimates_(work, lead_), runners_(work.candidates.size()) {}

  std::uint64_t layers_for(std::size_t slot, const Progress& progress) override {
    if (start_ < 0) begin(progress);
    const double wish = work_.candidates.size() == 1 && !work_.candidates[0].watchdog ? lone_chunk(progress)
                                                                                      : next_chunk(slot, progress);
    if (wish <= 0) return 0;
    // A CPU's threads take whole work-groups, so a chunk that they cannot share evenly leaves some idle at its end.
    const auto fill = static_cast<double>(work_.candidates[slot].overlaps ? 1 : work_.candidates[slot].fill_layers);
    const bool takes_rest = wish >= static_cast<double>(progress.unassigned);
    const double chosen = work_.chunks > 0 ? std::ceil(layers() / static_cast<double>(work_.chunks))
                          : takes_rest     ? wish
                                           : std::max(1.0, std::round(wish / fill)) * fill;
    Runner& runner = runners_[slot];
    if (progress.slots[slot].chunks_held == 0) runner.since = progress.now;

    runner.last_layers =
        std::clamp(std::round(chosen), 1.0,
                   static_cast<double>(std::min(progress.unassigned, work_.candidates[slot].most_layers)));
    return static_cast<std::uint64_t>(runner.last_layers);
  }

  bool finished(std::size_t slot, const Sample& sample, const Progress& progress) override {
    Runner& runner = runners_[slot];
    runner.set_up = true;
    // A sharer's first chunk, which may meet a compiler, runs beside the others and spoils their times.
    if (runner.sharer || !estimates_.proven(slot) || !sharer_waits(slot, progress, true)) {
      estimates_.add(slot, sample, runner.sharer ? sharer_sample_seconds : 0);
    }
    if (runner.sharer && estimates_.proven(slot)) note_speeds();
    runner.since = progress.now;
    runner.layers_done += static_cast<double>(sample.layers);
    layers_done_ += static_cast<double>(sample.layers);
    if (slot == lead_) start_ += sample.compile_seconds;
    // Not every driver tells how long it compiled.
    if (sharer_lead_seconds_ > 0 && !planned_ && estimates_.samples(slot) == 1) start_ = progress.now;
    const bool due =
        planned_ ? ++results_since_plan_ > work_.candidates.size() / replanning_parts : trial_is_over(progress);
    if (due) plan(progress);
    return due || !sharers_.empty();
  }

  void lost(std::size_t slot, const Progress& progress) override {
    if (planned_ || estimates_.samples(lead_) > 0) return plan(progress);
    if (slot != lead_) return;
    lead_ = static_cast<std::size_t>(std::ranges::find(progress.slots, false, &Progress::Slot::lost) -
                                     progress.slots.begin());
    estimates_ = Estimates(work_, lead_);
  }

  double predicted_end() const override { return predicted_end_; }
  std::vector<double> relative_speeds() const override { return speeds_; }

  std::vector<double> planned_rates() const override {
    std::vector<double> rates(devices_planned_ > 1 ? runners_.size() : 0);
    for (std::size_t slot = 0; slot < rates.size(); ++slot) rates[slot] = runners_[slot].rate;
    return rates;
  }

 private:
  struct Runner {
    double rate = 0;        // Layers a second in the current plan; 0 when left out.
    bool explored = false;  // Left out, but perhaps only for want of a measurement.
    bool sharer = false;    // It is explored, and shares the cores of a planned device.
    double last_layers = 0;
    double layers_done = 0;
    double since = 0;  // When it began the oldest chunk that it holds.
    bool set_up = false;
  };

  double layers() const { return static_cast<double>(work_.layers); }
  double fair_share() const { return layers() / static_cast<double>(work_.candidates.size()); }

  double trial_layers(std::size_t slot) const {
    return std::max(trial_share * fair_share(), static_cast<double>(work_.candidates[slot].fill_layers));
  }

  // Earlier launches stand in for the trial, unless starting the wrong devices would be costly.
  void begin(const Progress& progress) {
    start_ = progress.now;
    const double learned_seconds = layers() * work_.candidates[lead_].learned_seconds;
    if (let_sharer_lead(learned_seconds)) return;
    const bool long_trial = trial_layers(lead_) > fair_share() / long_trial_parts;
    const auto cheap = [&](const Candidate& c) {
      return c.link_setup_seconds + c.upload_setup_seconds < cheap_setup_seconds;
    };
    if (learned_seconds > least_untried_seconds && (long_trial || std::ranges::all_of(work_.candidates, cheap)))
      plan(progress);
  }

  // A short launch has no room to time a sharer beside the usual device. So the sharer leads once, for as long as the
  // usual one would need for everything.
  bool let_sharer_lead(double usual_seconds) {
    if (usual_seconds == 0 || usual_seconds > 2 * sharer_sample_seconds / sharer_exploring_share) return false;
    for (std::size_t slot = 0; slot < runners_.size(); ++slot) {
      const Candidate& candidate = work_.candidates[slot];
      if (!candidate.worth_a_try || !compete(candidate.cores, work_.candidates[lead_].cores)) continue;
      lead_ = slot;
      estimates_ = Estimates(work_, slot);
      sharer_lead_seconds_ = usual_seconds;
      return true;
    }
    return false;
  }

  bool trial_is_over(const Progress& progress) const {
    if (sharer_lead_seconds_ > 0) return progress.now - start_ > sharer_lead_seconds_ || progress.unassigned == 0;
    return estimates_.proven(lead_) || layers_done_ > fair_share() / trial_parts;
  }

  bool same_pool(std::size_t a, std::size_t b) const {
    return work_.candidates[a].cores.pool == work_.candidates[b].cores.pool;
  }

  // Whether a sharer for the slot's cores is at its first chunk, or else wants the cores to itself for a timed one.
  bool sharer_waits(std::size_t slot, const Progress& progress, bool warming_up) const {
    return std::ranges::any_of(sharers_, [&](std::size_t sharer) {
      return same_pool(sharer, slot) && !progress.slots[sharer].lost && (estimates_.samples(sharer) == 0) == warming_up;
    });
  }

  bool pool_is_idle(std::size_t slot, const Progress& progress) const {
    for (std::size_t other = 0; other < runners_.size(); ++other) {
      if (same_pool(slot, other) && progress.slots[other].chunks_held > 0) return false;
    }
    return true;
  }

  void note_speeds() {
    speeds_.assign(runners_.size(), 0);
    for (std::size_t slot = 0; slot < runners_.size(); ++slot) {
      if (estimates_.proven(slot)) speeds_[slot] = 1 / estimates_.layer_seconds(slot, false);
    }
  }

  // A lone device is cut only to overlap transfers.
  double lone_chunk(const Progress& progress) const {
    if (progress.slots[0].chunks_held >= lone_depth) return 0;
    return work_.candidates[0].stream_layers == 0 ? layers() : streamed_chunk(0, progress);
  }

  // Small at both ends, to fill and empty the pipeline quickly.
  double streamed_chunk(std::size_t slot, const Progress& progress) const {
    const Candidate& candidate = work_.candidates[slot];
    // Every chunk ends in a tail that leaves the device half empty. Where the kernel takes far longer than the copies,
    // a short first and last chunk hide most of them.
    if (candidate.link_seconds == 0 && candidate.learned_seconds > kernel_bound_ratio * candidate.copy_seconds) {
      const double edge = std::max(layers() / edge_parts, static_cast<double>(candidate.fill_layers));
      return runners_[slot].last_layers == 0 ? edge : std::max(edge, static_cast<double>(progress.unassigned) - edge);
    }
    const auto most = static_cast<double>(candidate.stream_layers);
    const double ramp = std::min(2 * runners_[slot].last_layers, static_cast<double>(progress.unassigned) / 2);
    return std::max(std::clamp(ramp, most / ramp_parts, most), static_cast<double>(candidate.fill_layers));
  }

  double next_chunk(std::size_t slot, const Progress& progress) const {
    const Candidate& candidate = work_.candidates[slot];
    const Runner& runner = runners_[slot];
    const std::uint64_t held = progress.slots[slot].chunks_held;
    if (!planned_) {
      if (slot != lead_ || held > 0) return 0;
      return std::max(trial_layers(slot), estimates_.samples(slot) < 2
                                              ? 0
                                              : std::min(growth * runner.last_layers, layers() / largest_trial_parts));
    }
    if (runner.rate == 0 && !runner.explored) return 0;
    if (runner.sharer ? estimates_.samples(slot) > 0 && !pool_is_idle(slot, progress)
                      : sharer_waits(slot, progress, false)) {
      return 0;
    }
    if (unshareable_)
      return held >= (candidate.overlaps ? pipelined_depth : plain_depth) ? 0 : solo_chunk(slot, progress);
    if (estimates_.samples(slot) == 0 || runner.explored) return held > 0 ? 0 : cautious_chunk(slot, progress);
    const bool pipelined = candidate.overlaps || candidate.link_seconds * runner.rate > pipelined_link_share;
    return held >= (pipelined && estimates_.proven(slot) ? pipelined_depth : plain_depth)
               ? 0
               : steady_chunk(slot, progress);
  }

  // Short enough to do no harm on a device that is far slower than it seems.
  double cautious_chunk(std::size_t slot, const Progress& progress) const {
    const Candidate& candidate = work_.candidates[slot];
    const double seconds = std::min((end_ - progress.now) / cautious_parts, tuning::longest_chunk_seconds) +
                           least_overhead_ratio * candidate.launch_seconds +
                           (runners_[slot].sharer ? 2 * sharer_sample_seconds : 0);
    const double affordable = seconds / std::max(estimates_.layer_seconds(slot, false), candidate.link_seconds);
    const double wish = std::max(trial_layers(slot), growth * runners_[slot].last_layers);
    return std::max(std::min({wish, affordable, fair_share() / trial_parts}),
                    static_cast<double>(candidate.fill_layers));
  }

  // Nobody will join, so only a watchdog and the overlap of transfers call for more than one chunk.
  double solo_chunk(std::size_t slot, const Progress& progress) const {
    const Candidate& candidate = work_.candidates[slot];
    const Runner& runner = runners_[slot];
    double wish = candidate.stream_layers > 0 ? streamed_chunk(slot, progress) : runner.rate * longest_solo_seconds;
    if (candidate.watchdog) {
      wish = std::min({wish, runner.rate * tuning::longest_chunk_seconds,
                       std::max(trial_layers(slot), growth * runner.last_layers)});
    }
    return std::max(wish, static_cast<double>(candidate.fill_layers));
  }

  double steady_chunk(std::size_t slot, const Progress& progress) const {
    const Candidate& candidate = work_.candidates[slot];
    const Runner& runner = runners_[slot];
    const auto unassigned = static_cast<double>(progress.unassigned);
    const auto fill = static_cast<double>(candidate.fill_layers);
    const double overhead = candidate.launch_seconds + candidate.tail_layers / runner.rate;
    const double least = std::max(
        fill, runner.rate * std::max(least_overhead_ratio * candidate.launch_seconds, candidate.round_trip_seconds));
    const double my_share = runner.rate / total_rate_;
    const ChunkLimits& limits = regular(slot) ? regular_limits : irregular_limits;

    // Irregular work makes any estimate wrong, so take little at a time while the overhead stays small.
    double wish =
        runner.rate * std::max({wanted_overhead_ratio * overhead, least_overhead_ratio * candidate.round_trip_seconds,
                                (progress.now - start_) / elapsed_parts});
    wish = std::min(wish, std::max(safe_layers(slot), std::min(2 * least, fair_share() / harmless_parts)));
    wish = std::max(wish, std::min(runner.rate * candidate.private_seconds / private_share, fair_share() / 2));
    if (devices_planned_ > 1) {
      const double horizon = end_ - progress.now - backlog_seconds(slot, progress);
      const double fits = std::min(runner.rate * horizon, unassigned);
      // What does not fit before the end is better left for whoever is free first.
      if (progress.slots[slot].chunks_held > 0 && fits < least) return 0;
      wish = std::min(wish,
                      std::max(std::min(fits, my_share * unassigned) / limits.remaining_parts, std::min(least, fits)));
    } else {
      wish = std::max(wish, least);
    }
    wish = std::min({wish, growth * runner.last_layers, runner.rate * tuning::longest_chunk_seconds,
                     layers() / limits.launch_parts});
    if (candidate.stream_layers > 0) wish = std::min(wish, static_cast<double>(candidate.stream_layers));
    return std::max(wish, fill);
  }

  // Whether the layers so far have taken what the kernel's mean layer did in earlier launches.
  bool regular(std::size_t slot) const {
    return std::abs(work_.candidates[slot].learned_seconds * runners_[slot].rate - 1) < regular_tolerance_share &&
           !estimates_.irregular();
  }

  // The most that a device may take without holding up the end if those layers turn out heavy. One that has met
  // light work looks faster than it is, but has not done more than its part so far.
  double safe_layers(std::size_t slot) const {
    const Runner& runner = runners_[slot];
    const double share = std::min(runner.rate / total_rate_, 2 * runner.layers_done / layers_done_);
    const double over_learned = work_.candidates[slot].learned_seconds * runner.rate;
    if (regular(slot)) return share * layers() / regular_limits.share_parts;
    const bool dominant = share > 0.5 && over_learned < light_work_ratio;
    return share * layers() / (dominant ? dominant_share_parts : irregular_limits.share_parts);
  }

  // Until the slot has finished what it holds. One that is overdue will probably take a while longer.
  double backlog_seconds(std::size_t slot, const Progress& progress) const {
    const auto held = static_cast<double>(progress.slots[slot].layers_held);
    if (held == 0) return 0;
    const Runner& runner = runners_[slot];
    const double period = std::max(estimates_.layer_seconds(slot, true), runner.rate > 0 ? 1 / runner.rate : 0);
    const double left = runner.since + held * period - progress.now;
    return left > 0 ? left : -left / lateness_parts;
  }

  DeviceCost cost_of(std::size_t slot, double layer_seconds, const Progress& progress) const {
    const Candidate& candidate = work_.candidates[slot];
    const Runner& runner = runners_[slot];
    DeviceCost cost = cost_at_start(candidate, layer_seconds, layer_seconds * estimates_.kernel_share(slot));
    if (runner.last_layers == 0) {
      cost.ready_seconds += estimates_.compile_seconds(slot);
    } else if (!runner.set_up) {
      cost.link_setup_seconds = std::max(0.0, cost.link_setup_seconds - (progress.now - runner.since));
      cost.ready_seconds += backlog_seconds(slot, progress);
    } else {
      cost.link_setup_seconds = 0;
      cost.ready_seconds = backlog_seconds(slot, progress) + candidate.launch_seconds + candidate.round_trip_seconds;
      // By now its times include the guard.
      if (devices_planned_ > 1) cost.guard_seconds = 0;
    }
    return cost;
  }

  void plan(const Progress& progress) {
    results_since_plan_ = 0;
    if (progress.unassigned == 0 && predicted_end_ > 0) return;
    std::vector<std::size_t> slots;
    std::vector<DeviceCost> costs;
    for (std::size_t slot = 0; slot < runners_.size(); ++slot) {
      if (progress.slots[slot].lost) continue;
      slots.push_back(slot);
      costs.push_back(cost_of(slot, estimates_.layer_seconds(slot, runners_[slot].rate > 0), progress));
    }
    const Forecast forecast = forecast_best(costs, static_cast<double>(progress.unassigned));
    for (Runner& runner : runners_) runner.rate = 0;
    total_rate_ = 0;
    bool all_proven = true;
    for (std::size_t i = 0; i < forecast.devices.size(); ++i) {
      const std::size_t slot = slots[forecast.devices[i]];
      runners_[slot].rate = forecast.rates[i];
      total_rate_ += forecast.rates[i];
      all_proven = all_proven && estimates_.proven(slot);
    }
    planned_ = true;
    devices_planned_ = forecast.devices.size();
    end_ = progress.now + forecast.seconds;
    estimates_.prefer_reference(slots[forecast.devices[0]]);
    for (std::size_t i = 0; i < slots.size(); ++i) {
      if (runners_[slots[i]].rate == 0 && estimates_.doubtful(slots[i])) {
        costs[i].layer_seconds = estimates_.hoped_seconds(slots[i]);
      }
    }
    choose_explored(slots, costs, progress);
    unshareable_ = devices_planned_ == 1 && nobody_could_join(slots, costs, progress);

    const double elapsed_share = (progress.now - start_) / (end_ - start_);
    if (predicted_end_ == 0 &&
        (elapsed_share >= (all_proven ? prediction_share : unproven_prediction_share) || progress.unassigned == 0)) {
      predicted_end_ = end_;
    }
  }

  // Even if the rest of the work turned out far heavier, and the others were as fast as they may be.
  bool nobody_could_join(const std::vector<std::size_t>& slots, const std::vector<DeviceCost>& costs,
                         const Progress& progress) const {
    if (!sharers_.empty() || std::ranges::any_of(runners_, &Runner::explored)) return false;
    const auto devices = forecast_best(costs, heaviest_rest_ratio * static_cast<double>(progress.unassigned)).devices;
    return devices.size() == 1 && runners_[slots[devices[0]]].rate > 0 &&
           (estimates_.proven(slots[devices[0]]) || work_.candidates[slots[devices[0]]].learned_seconds > 0);
  }

  // The probe's ranking may not hold for this kernel, so a device that would be used if it were as fast as it may
  // be gets small chunks until it is proven, as long as that is cheap.
  void choose_explored(const std::vector<std::size_t>& slots, const std::vector<DeviceCost>& costs,
                       const Progress& progress) {
    std::vector<double> core_load(runners_.size());
    bool any_doubt = false;
    for (std::size_t i = 0; i < slots.size(); ++i) {
      Runner& runner = runners_[slots[i]];
      runner.explored = false;
      runner.sharer = runner.sharer && progress.slots[slots[i]].chunks_held > 0;
      if (runner.rate > 0) {
        if (costs[i].core_pool >= core_load.size()) core_load.resize(costs[i].core_pool + 1);
        core_load[costs[i].core_pool] += costs[i].core_share;
      } else if (estimates_.doubtful(slots[i])) {
        any_doubt = true;
      }
    }
    std::erase_if(sharers_, [&](std::size_t slot) { return !runners_[slot].sharer; });
    if (!any_doubt) return;
    std::vector<std::size_t> hopefuls = forecast_best(costs, static_cast<double>(progress.unassigned)).devices;
    for (std::size_t i = 0; i < slots.size(); ++i) {
      if (work_.candidates[slots[i]].worth_a_try) hopefuls.push_back(i);
    }
    for (const std::size_t i : hopefuls) {
      Runner& runner = runners_[slots[i]];
      const DeviceCost& cost = costs[i];
      if (runner.rate > 0 || !estimates_.doubtful(slots[i])) continue;
      const double load = cost.core_pool < core_load.size() ? core_load[cost.core_pool] : 0;
      const bool sharer = load + cost.core_share > tuning::most_core_share;
      if (sharer && estimates_.learned(slots[i])) continue;
      const double time_left = end_ - progress.now;
      const double price = cost.ready_seconds + cost.link_setup_seconds + 2 * cost.least_seconds;
      if (sharer) {
        const bool under_way = estimates_.samples(slots[i]) > 0 && !estimates_.proven(slots[i]);
        runner.explored =
            price + 2 * sharer_sample_seconds < (under_way ? exploring_share : sharer_exploring_share) * time_left;
      } else {
        const Candidate& candidate = work_.candidates[slots[i]];
        const double trying = candidate.round_trip_seconds + cost.link_setup_seconds + cost.least_seconds;
        runner.explored = (candidate.worth_a_try ? trying : price) < exploring_share * time_left;
      }
      if (runner.explored && sharer && !std::exchange(runner.sharer, true)) sharers_.push_back(slots[i]);
    }
  }

  const Work& work_;
  std::size_t lead_;
  Estimates estimates_;
  std::vector<Runner> runners_;
  std::vector<std::size_t> sharers_;
  std::vector<double> speeds_;
  bool planned_ = false;
  bool unshareable_ = false;
  std::size_t results_since_plan_ = 0;
  std::size_t devices_planned_ = 0;

  double sharer_lead_seconds_ = 0;
  double total_rate_ = 0;
  double layers_done_ = 0;
  double start_ = -1;
  double end_ = 0;
  double predicted_end_ = 0;
};

}  // namespace

std::size_t most_promising(const Work& work) {
  const auto& candidates = work.candidates;
  const bool all_learned = std::ranges::all_of(candidates, [](const Candidate& c) { return c.learned_seconds > 0; });
  const auto layers = static_cast<double>(work.layers);
  const auto promise = [&](const Candidate& candidate) {
    if (all_learned) {
      return candidate.start_seconds + candidate.upload_setup_seconds + candidate.link_setup_seconds +
             candidate.round_trip_seconds + layers * std::max(candidate.learned_seconds, candidate.link_seconds);
    }
    // Not knowing what a layer costs, only a far faster device justifies a trial at the other end of a link.
    return candidate.prior * (candidate.round_trip_seconds > 0 ? remote_lead_ratio : 1) *
           (candidate.start_seconds > 0 ? unstarted_lead_ratio : 1);
  };
  return static_cast<std::size_t>(std::ranges::min_element(candidates, {}, promise) - candidates.begin());
}

std::unique_ptr<Policy> make_adaptive(const Work& work) { return std::make_unique<Adaptive>(work); }

}  // namespace clsel
