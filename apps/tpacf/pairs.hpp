#pragma once

#include <clsel/clsel.hpp>

#include "tpacf/catalogue.hpp"

namespace tpacf {

using Catalogue = std::vector<Direction>;
using Counts = std::vector<std::uint64_t>;

constexpr std::size_t most_bins = 64;

/// Counts pairs by their angle, in bins between ascending `edges` in radians.
class PairCounter {
 public:
  PairCounter(clsel::Runtime& runtime, std::vector<double> edges);

  /// With the same catalogue twice, each pair of different rows counts once.
  Counts count(const Catalogue& a, const Catalogue& b);
  /// Whether the host finds the same in double precision, but for pairs within rounding of an edge.
  bool host_agrees(const Catalogue& a, const Catalogue& b, const Counts& counts) const;

 private:
  clsel::Runtime& runtime_;
  clsel::Kernel kernel_;
  std::vector<double> edges_;
};

}  // namespace tpacf
