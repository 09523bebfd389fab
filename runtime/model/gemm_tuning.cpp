#include "model/gemm_tuning.hpp"

#include <algorithm>
#include <bit>

namespace clsel {
namespace {

enum GemmParameter : std::uint8_t { kwg, kwi, mdima, mdimc, mwg, ndimb, ndimc, nwg, sa, sb, strm, strn, vwm, vwn };

// Matrices whose sides are multiples of this are never padded.
constexpr std::uint64_t largest_tile = 128;
constexpr std::uint64_t most_results_an_item = 256;
constexpr std::uint64_t widest_vector = 16;

bool is_switch(std::size_t parameter) { return parameter >= sa && parameter <= strn; }

std::vector<GemmParameters> neighbours_of(const GemmParameters& centre) {
  std::vector<std::vector<std::size_t>> moves{{mdima, mdimc}, {ndimb, ndimc}, {mdima, mdimc, mwg}, {ndimb, ndimc, nwg}};
  for (std::size_t parameter = 0; parameter < centre.size(); ++parameter) moves.push_back({parameter});
  std::vector<GemmParameters> found;
  for (const auto& move : moves) {
    for (const bool up : {true, false}) {
      GemmParameters& moved = found.emplace_back(centre);
      for (const std::size_t i : move) moved[i] = is_switch(i) ? 1 - moved[i] : up ? 2 * moved[i] : moved[i] / 2;
    }
  }
  return found;
}

}  // namespace

bool is_valid(const GemmParameters& parameters) {
  const GemmParameters& p = parameters;
  if (p.size() != gemm_parameter_names.size()) return false;
  for (std::size_t i = 0; i < p.size(); ++i) {
    if (is_switch(i) ? p[i] > 1 : !std::has_single_bit(p[i]) || p[i] > largest_tile) return false;
  }
  // Among powers of two, the smaller divides the larger.
  const std::uint64_t items = p[mdimc] * p[ndimc];
  return p[kwi] <= p[kwg] && std::max(p[vwm], p[vwn]) <= widest_vector &&
         std::max(p[mdima], p[mdimc]) * p[vwm] <= p[mwg] && std::max(p[ndimb], p[ndimc]) * p[vwn] <= p[nwg] &&
         std::max(p[mdima], p[ndimb]) <= items && items / std::min(p[mdima], p[ndimb]) <= p[kwg] &&
         p[mwg] * p[nwg] <= most_results_an_item * items;
}

GemmSearch::GemmSearch(bool for_cpu, bool fp64, const GemmParameters& earlier) : starts_(1) {
  if (is_valid(earlier)) starts_.push_back(earlier);
  if (for_cpu) {
    // A work-item keeps its results in a core's vector registers, of 64 or 32 bytes.
    const std::uint64_t lanes = fp64 ? 8 : 16;
    starts_.push_back({8, 2, 1, 1, 4 * lanes, 4, 4, 16, 0, 0, 0, 0, lanes, 1});
    // For a driver that takes vectors apart, as PoCL 5 does: small tiles in local memory.
    starts_.push_back({32, 8, 8, 8, 32, 8, 8, 32, 1, 1, 0, 0, 4, 4});
    starts_.push_back({8, 2, 1, 1, 2 * lanes, 4, 4, 32, 0, 0, 0, 0, lanes, 1});
    starts_.push_back({8, 2, 1, 1, lanes, 4, 4, 16, 0, 0, 0, 0, lanes / 2, 1});
  } else {
    const std::uint64_t lanes = fp64 ? 2 : 4;
    starts_.push_back({16, 4, 16, 16, 128, 16, 8, 64, 1, 1, 1, 1, lanes, 1});
    starts_.push_back({16, 2, 16, 16, 128, 16, 16, 128, 1, 1, 1, 1, lanes, lanes});
    starts_.push_back({16, 2, 8, 8, 64, 8, 8, 64, 1, 1, 1, 1, lanes, lanes});
    starts_.push_back({16, 2, 16, 16, 64, 16, 16, 64, 1, 1, 1, 1, lanes, lanes});
  }
}

std::optional<GemmParameters> GemmSearch::next() {
  for (const GemmParameters& start : starts_) {
    if (!rates_.contains(start)) return start;
  }
  // CLBlast's own come first in the map, and have no neighbours.
  const auto centre = std::ranges::max_element(std::next(rates_.begin()), rates_.end(), {},
                                               [](const auto& entry) { return entry.second; });
  std::vector<GemmParameters> open = neighbours_of(centre->first);
  std::erase_if(open, [&](const GemmParameters& other) { return !is_valid(other) || rates_.contains(other); });
  if (open.empty() || centre->second == 0) return std::nullopt;
  return open[random_() % open.size()];
}

GemmTuning GemmSearch::best() const {
  const auto& [parameters, gflops] = *std::ranges::max_element(rates_, {}, [](const auto& one) { return one.second; });
  return {parameters, gflops, rates_.at({})};
}

}  // namespace clsel
