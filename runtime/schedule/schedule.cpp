#include "schedule/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/error.hpp"

namespace clsel {
namespace {

// In the order of Scheduler.
constexpr std::array<std::string_view, 4> names{"adaptive", "greedy", "even", "learned"};

Chunk cut_front(std::deque<Chunk>& chunks, std::uint64_t layers) {
  Chunk& front = chunks.front();
  const Chunk chunk{front.first, std::min(layers, front.count)};
  front = {chunk.end(), front.count - chunk.count};
  if (front.count == 0) chunks.pop_front();
  return chunk;
}

Chunk cut_back(std::deque<Chunk>& chunks, std::uint64_t layers) {
  Chunk& back = chunks.back();
  const std::uint64_t count = std::min(layers, back.count);
  back.count -= count;
  const Chunk chunk{back.end(), count};
  if (back.count == 0) chunks.pop_back();
  return chunk;
}

}  // namespace

Scheduler parse_scheduler(std::string_view name) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) reject("unknown scheduler \"{}\"; use adaptive, greedy, even or learned", name);
  return static_cast<Scheduler>(found - names.begin());
}

std::string_view name_of(Scheduler scheduler) { return names.at(static_cast<std::size_t>(scheduler)); }

Schedule::Schedule(Scheduler scheduler, Work work)
    : work_(std::move(work)),
      policy_(work_.fixed                      ? make_fixed(work_)
              : scheduler == Scheduler::greedy ? make_greedy(work_)
                                               : make_adaptive(work_)),
      progress_{0, work_.layers, 0, std::vector<Progress::Slot>(work_.candidates.size())},
      homes_(work_.candidates.size()),
      has_homes_(!work_.homes.empty()) {
  std::ranges::sort(work_.done, std::greater{}, &Chunk::first);
  std::uint64_t end = work_.layers;
  for (const Chunk& chunk : work_.done) {
    if (chunk.end() < end) make_homeless({chunk.end(), end - chunk.end()});
    end = chunk.first;
    layers_done_ += chunk.count;
    progress_.unassigned -= chunk.count;
  }
  if (!has_homes_ && end > 0) make_homeless({0, end});
  for (std::size_t slot = 0; slot < work_.homes.size(); ++slot) {
    for (const Chunk& chunk : work_.homes[slot]) add_to_home(slot, chunk);
  }
}

void Schedule::add_to_home(std::size_t slot, Chunk chunk) {
  homes_[slot].push_back(chunk);
  progress_.slots[slot].home_layers += chunk.count;
}

void Schedule::make_homeless(Chunk chunk) {
  homeless_.push_front(chunk);
  progress_.homeless += chunk.count;
}

std::vector<Assignment> Schedule::start(double now) {
  progress_.now = now;
  return ask(0, progress_.slots.size());
}

std::vector<Assignment> Schedule::finished(std::size_t slot, const Sample& sample, double now) {
  progress_.now = now;
  --progress_.slots[slot].chunks_held;
  progress_.slots[slot].layers_held -= sample.layers;
  layers_done_ += sample.layers;
  return policy_->finished(slot, sample, progress_) ? ask(0, progress_.slots.size()) : ask(slot, slot + 1);
}

std::vector<Assignment> Schedule::lost(std::size_t slot, std::span<const Chunk> chunks, double now) {
  progress_.now = now;
  Progress::Slot& own = progress_.slots[slot];
  own.lost = true;
  while (!homes_[slot].empty()) make_homeless(cut_back(homes_[slot], work_.layers));
  own.home_layers = 0;
  for (const Chunk& chunk : chunks) {
    --own.chunks_held;
    own.layers_held -= chunk.count;
    progress_.unassigned += chunk.count;
    make_homeless(chunk);
  }
  if (std::ranges::all_of(progress_.slots, &Progress::Slot::lost)) return {};
  policy_->lost(slot, progress_);
  return ask(0, progress_.slots.size());
}

std::vector<Assignment> Schedule::ask(std::size_t first_slot, std::size_t end_slot) {
  std::vector<Assignment> assignments;
  // One chunk for each slot in turn, so that nobody prefetches before everybody has work.
  for (bool again = true; again;) {
    again = false;
    for (std::size_t slot = first_slot; slot < end_slot && progress_.unassigned > 0; ++slot) {
      const std::uint64_t layers = progress_.slots[slot].lost ? 0 : policy_->layers_for(slot, progress_);
      if (layers == 0) continue;
      assignments.push_back(take(slot, layers));
      again = true;
    }
  }
  // Whatever the policy thinks, somebody must be at work.
  if (progress_.unassigned > 0 && progress_.unassigned + layers_done_ == work_.layers) {
    auto left = static_cast<std::uint64_t>(std::ranges::count(progress_.slots, false, &Progress::Slot::lost));
    for (std::size_t slot = 0; slot < progress_.slots.size() && progress_.unassigned > 0; ++slot) {
      if (!progress_.slots[slot].lost) assignments.push_back(take(slot, even_piece(progress_.unassigned, left--, 0)));
    }
  }
  return assignments;
}

// The device that has done the most goes first, since the layers that are left follow its own.
void Schedule::carve_homes() {
  const std::vector<double> rates = policy_->planned_rates();
  if (rates.size() - static_cast<std::size_t>(std::ranges::count(rates, 0)) < 2) return;
  has_homes_ = true;
  std::vector<std::size_t> order(rates.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t slot) { return progress_.slots[slot].layers_taken; });
  double rate_left = std::accumulate(rates.begin(), rates.end(), 0.0);
  for (const std::size_t slot : order) {
    if (rates[slot] == 0) continue;
    auto wanted =
        static_cast<std::uint64_t>(std::round(static_cast<double>(progress_.homeless) * rates[slot] / rate_left));
    rate_left -= rates[slot];
    while (wanted > 0 && !homeless_.empty()) {
      const Chunk chunk = cut_front(homeless_, wanted);
      wanted -= chunk.count;
      progress_.homeless -= chunk.count;
      add_to_home(slot, chunk);
    }
  }
}

Assignment Schedule::take(std::size_t slot, std::uint64_t layers) {
  if (keep_together_ && !has_homes_) carve_homes();
  const Candidate& candidate = work_.candidates[slot];
  Progress::Slot& own = progress_.slots[slot];
  layers = std::min(layers, own.home_layers > 0 ? candidate.most_layers : candidate.most_foreign_layers);
  Chunk chunk;
  if (own.home_layers > 0) {
    chunk = cut_front(homes_[slot], layers);
    own.home_layers -= chunk.count;
  } else if (progress_.homeless > 0) {
    chunk = cut_front(homeless_, layers);
    progress_.homeless -= chunk.count;
  } else {
    const auto richest = std::ranges::max_element(progress_.slots, {}, &Progress::Slot::home_layers);
    chunk = cut_back(homes_[static_cast<std::size_t>(richest - progress_.slots.begin())], layers);
    richest->home_layers -= chunk.count;
  }
  progress_.unassigned -= chunk.count;
  ++own.chunks_held;
  own.layers_held += chunk.count;
  own.layers_taken += chunk.count;
  return {slot, chunk};
}

}  // namespace clsel
