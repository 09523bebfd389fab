#include "schedule/schedule.hpp"

#include <algorithm>

#include "model/error.hpp"

namespace clsel {
namespace {

struct NamedPolicy {
  std::string_view name;
  std::unique_ptr<Policy> (*make)(const Work&);
};

// In the order of Scheduler.
constexpr std::array<NamedPolicy, 4> policies{
    {{"adaptive", make_adaptive}, {"greedy", make_greedy}, {"even", make_even}, {"learned", make_learned}}};

}  // namespace

Scheduler parse_scheduler(std::string_view name) {
  const auto* found = std::ranges::find(policies, name, &NamedPolicy::name);
  if (found == policies.end()) reject("unknown scheduler \"{}\"; use adaptive, greedy, even or learned", name);
  return static_cast<Scheduler>(found - policies.begin());
}

std::string_view name_of(Scheduler scheduler) { return policies.at(static_cast<std::size_t>(scheduler)).name; }

Schedule::Schedule(Scheduler scheduler, Work work)
    : work_(std::move(work)),
      policy_(policies.at(static_cast<std::size_t>(scheduler)).make(work_)),
      progress_{0, work_.layers, std::vector<Progress::Slot>(work_.candidates.size())},
      backlog_{Chunk{0, work_.layers}} {}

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
  progress_.slots[slot].lost = true;
  for (const Chunk& chunk : chunks) {
    --progress_.slots[slot].chunks_held;
    progress_.slots[slot].layers_held -= chunk.count;
    progress_.unassigned += chunk.count;
    backlog_.push_front(chunk);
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
  // A fixed partition has no plan for a lost device's layers, so the survivors share them out.
  if (progress_.unassigned > 0 && progress_.unassigned + layers_done_ == work_.layers) {
    auto left = static_cast<std::uint64_t>(std::ranges::count(progress_.slots, false, &Progress::Slot::lost));
    for (std::size_t slot = 0; slot < progress_.slots.size() && progress_.unassigned > 0; ++slot) {
      if (!progress_.slots[slot].lost) assignments.push_back(take(slot, even_piece(progress_.unassigned, left--, 0)));
    }
  }
  return assignments;
}

Assignment Schedule::take(std::size_t slot, std::uint64_t layers) {
  Chunk& front = backlog_.front();
  const Chunk chunk{front.first, std::min(layers, front.count)};
  front = {chunk.end(), front.count - chunk.count};
  if (front.count == 0) backlog_.pop_front();
  progress_.unassigned -= chunk.count;
  ++progress_.slots[slot].chunks_held;
  progress_.slots[slot].layers_held += chunk.count;
  return {slot, chunk};
}

}  // namespace clsel
