#include "schedule/closed_form.hpp"

#include <algorithm>
#include <cmath>

namespace clsel {
namespace {

// K1 and K2: how many transfers pass while a node works on a chunk.
std::uint64_t transfers_during(double seconds, const UniformCosts& costs) {
  return static_cast<std::uint64_t>(std::clamp(std::ceil(seconds / costs.transfer_seconds - 1e-9), 1.0, 1e15));
}

// G_best: the chunks handed out by the time that `nodes` nodes have started and no further one need start.
std::uint64_t greedy_chunks(const UniformCosts& costs, std::uint64_t nodes) {
  const std::uint64_t k1 = transfers_during(costs.first_seconds, costs);
  const std::uint64_t k2 = transfers_during(costs.next_seconds, costs);
  if (nodes < k1) return nodes;
  const std::uint64_t p = (nodes - k1) / k2;
  return k1 + k2 * p * (p + 3) / 2 + (p + 2) * ((nodes - k1) % k2);
}

}  // namespace

std::uint64_t closed_form_greedy_nodes(const UniformCosts& costs) {
  std::uint64_t low = 1;
  for (std::uint64_t high = costs.chunks; low < high;) {
    const std::uint64_t middle = (low + high) / 2;
    greedy_chunks(costs, middle) < costs.chunks ? low = middle + 1 : high = middle;
  }
  return low;
}

double closed_form_seconds(const UniformCosts& costs, std::uint64_t nodes) {
  const auto time = [&](std::uint64_t transfers, double first, std::uint64_t later_chunks) {
    return static_cast<double>(transfers) * costs.transfer_seconds + first +
           static_cast<double>(later_chunks) * costs.next_seconds;
  };
  if (const std::uint64_t most = closed_form_greedy_nodes(costs); nodes >= most)
    return time(most, costs.first_seconds, 0);
  const std::uint64_t remaining = costs.chunks - greedy_chunks(costs, nodes);
  const std::uint64_t rounds = remaining / nodes;
  const std::uint64_t extra = remaining % nodes;
  if (extra == 0) return time(nodes, costs.first_seconds, rounds);

  // Nodes that started a multiple of K2 transfers apart come free together. The smaller groups come first.
  const std::uint64_t groups = std::min(transfers_during(costs.next_seconds, costs), nodes);
  std::uint64_t group = 0;
  std::uint64_t served = 0;
  for (; served < extra; ++group) served += nodes / groups + (group >= groups - nodes % groups ? 1 : 0);
  return time(nodes - groups + group, served == extra ? costs.first_seconds : costs.next_seconds, rounds + 1);
}

bool closed_form_is_exact(const UniformCosts& costs, std::uint64_t nodes) {
  if (costs.next_seconds > costs.first_seconds) return false;
  const std::uint64_t k = transfers_during(costs.first_seconds, costs);
  return nodes >= closed_form_greedy_nodes(costs) ||
         (k == transfers_during(costs.next_seconds, costs) &&
          costs.first_seconds + static_cast<double>(k - 1) * costs.transfer_seconds <= 2 * costs.next_seconds);
}

}  // namespace clsel
