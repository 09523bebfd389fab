#include "schedule/shares.hpp"

#include <algorithm>
#include <cmath>

#include "schedule/learner.hpp"

namespace clsel {
namespace {

// The last chunk then holds up the end by about 3% at most, on equal devices.
constexpr std::uint64_t greedy_chunks_per_device = 32;

// Equal chunks, and equally many for each candidate.
void partition_evenly(Work& work) {
  const std::uint64_t devices = work.candidates.size();
  work.homes.assign(devices, {});
  std::uint64_t first = 0;
  for (std::uint64_t slot = 0, piece = 0; slot < devices; ++slot) {
    for (std::uint64_t left = even_piece(work.chunks, devices, slot); left > 0; --left) {
      work.homes[slot].push_back({first, even_piece(work.layers, work.chunks, piece++)});
      first = work.homes[slot].back().end();
    }
  }
}

void partition_by_rate(Work& work) {
  std::vector<double> rates;
  for (const Candidate& candidate : work.candidates) {
    const double seconds = candidate.learned_seconds;
    rates.push_back(seconds > 0 ? 1 / std::max(seconds, candidate.link_seconds) : 0);
  }
  std::uint64_t first = 0;
  // Only adaptive may leave a device idle, so every round counts as one in which the starved are fed.
  for (const std::uint64_t count : shares(rates, work.layers, 0)) {
    work.homes.push_back(count > 0 ? std::vector<Chunk>{{first, count}} : std::vector<Chunk>{});
    first += count;
  }
}

}  // namespace

void partition_for(Scheduler scheduler, bool data_to_keep, Work& work) {
  const std::uint64_t devices = work.candidates.size();
  if (scheduler == Scheduler::adaptive) return;
  work.fixed = scheduler != Scheduler::greedy;
  if (scheduler == Scheduler::learned) return partition_by_rate(work);
  if (work.chunks == 0 && !work.fixed) work.chunks = greedy_chunks_per_device * devices;
  work.chunks = std::min(std::max(work.chunks, devices), work.layers);
  for (Candidate& candidate : work.candidates) candidate.stream_layers = 0;
  if (work.fixed || data_to_keep) partition_evenly(work);
}

void partition_by_ends(std::span<const std::size_t> slots, std::span<const double> ends, Work& work) {
  work.homes.assign(work.candidates.size(), {});
  std::uint64_t first = 0;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const std::uint64_t later = std::min<std::uint64_t>(slots.size() - 1 - i, work.layers - first);
    const auto wish = static_cast<std::uint64_t>(std::round(ends[i] * static_cast<double>(work.layers)));
    const std::uint64_t end = std::min(std::max(wish, first + 1), work.layers - later);
    if (end > first) work.homes[slots[i]].push_back({first, end - first});
    first = end;
  }
}

void defer_edges(std::uint64_t edge_layers, Work& work) {
  for (std::size_t slot = 0; slot < work.homes.size() && edge_layers > 0; ++slot) {
    std::vector<Chunk>& home = work.homes[slot];
    const Candidate& candidate = work.candidates[slot];
    if (home.size() != 1 || home[0].count < 8 * std::max(edge_layers, candidate.fill_layers)) continue;
    if (static_cast<double>(home[0].count) * candidate.learned_seconds < 20 * candidate.launch_seconds) continue;
    const Chunk whole = home[0];
    const std::uint64_t top = whole.first > 0 ? edge_layers : 0;
    const std::uint64_t bottom = whole.end() < work.layers ? edge_layers : 0;
    home = {{whole.first + top, whole.count - top - bottom}};
    if (top > 0) home.push_back({whole.first, top});
    if (bottom > 0) home.push_back({whole.end() - bottom, bottom});
  }
}

}  // namespace clsel
