#include "tpacf/pairs.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

#include "embedded/tpacf_cl.hpp"

namespace tpacf {
namespace {

constexpr double one = 1 << 30;
constexpr std::uint64_t lanes = 64;
// Partners for each work-item in one launch. With the search for the bin, that stays below Mesa's loop cap.
constexpr std::uint32_t partners = 4096;

std::array<double, 3> unit_vector(Direction direction) {
  const double across = std::cos(direction.declination);
  return {across * std::cos(direction.right_ascension), across * std::sin(direction.right_ascension),
          std::sin(direction.declination)};
}

std::vector<std::uint32_t> in_fixed_point(const Catalogue& catalogue) {
  std::vector<std::uint32_t> words;
  words.reserve(4 * catalogue.size());
  for (const Direction direction : catalogue) {
    for (const double part : unit_vector(direction))
      words.push_back(static_cast<std::uint32_t>(std::llround((part + 1) * one)));
    words.push_back(0);
  }
  return words;
}

// A bin that ends at half a turn takes in the antipodes.
double chord_of(double angle) { return angle >= std::numbers::pi * (1 - 1e-12) ? 3 : 2 * std::sin(angle / 2); }

}  // namespace

PairCounter::PairCounter(clsel::Runtime& runtime, std::vector<double> edges)
    : runtime_(runtime), kernel_(runtime.kernel(embedded::tpacf_cl, "count_pairs")), edges_(std::move(edges)) {}

Counts PairCounter::count(const Catalogue& a, const Catalogue& b) {
  std::vector<std::uint64_t> squares(most_bins + 1, UINT64_MAX);
  std::ranges::transform(edges_, squares.begin(), [](double edge) {
    return static_cast<std::uint64_t>(std::ceil(std::pow(chord_of(edge) * one, 2)));
  });
  std::vector<std::uint32_t> own_words = in_fixed_point(a);
  std::vector<std::uint32_t> other_words = in_fixed_point(b);
  Counts counts(edges_.size() - 1);
  const auto own = runtime_.buffer(own_words);
  const auto others = runtime_.buffer(other_words);
  const auto limits = runtime_.buffer(squares);
  auto totals = runtime_.buffer(counts);

  const auto size = static_cast<std::uint32_t>(b.size());
  const auto launch = [&](std::size_t rows, std::uint32_t first, std::uint32_t end) {
    kernel_.launch({(a.size() + lanes - 1) / lanes * lanes, lanes}, clsel::read(own).slice(4),
                   static_cast<std::uint32_t>(rows), clsel::read(others), size, first, end, clsel::read(limits),
                   static_cast<std::uint32_t>(counts.size()), clsel::sum(totals));
  };
  // Within one catalogue, each row takes the half that follows it in a ring. Opposite rows would meet twice.
  const bool same = &a == &b;
  const std::uint32_t end = same ? (size + 1) / 2 : size;
  for (std::uint32_t first = same ? 1 : 0; first < end; first += partners)
    launch(a.size(), first, std::min(first + partners, end));
  if (same && size % 2 == 0) launch(size / 2, size / 2, size / 2 + 1);
  const std::span<const std::uint64_t> result = totals.read();
  return {result.begin(), result.end()};
}

bool PairCounter::host_agrees(const Catalogue& a, const Catalogue& b, const Counts& counts) const {
  // Each edge becomes a narrow bin of its own, whose pairs may go either way.
  std::vector<double> limits;
  for (const double edge : edges_) {
    for (const double margin : {-2 / one, 2 / one})
      limits.push_back(std::max(chord_of(edge) + margin, limits.empty() ? -1 : limits.back()));
  }
  Counts found(limits.size() + 1);
  std::vector<std::array<double, 3>> others(b.size());
  std::ranges::transform(b, others.begin(), unit_vector);
  for (std::size_t i = 0; i < a.size(); ++i) {
    const auto [x, y, z] = unit_vector(a[i]);
    for (std::size_t j = &a == &b ? i + 1 : 0; j < b.size(); ++j) {
      const std::array apart{x - others[j][0], y - others[j][1], z - others[j][2]};
      const double chord = std::sqrt(std::inner_product(apart.begin(), apart.end(), apart.begin(), 0.0));
      ++found[static_cast<std::size_t>(std::ranges::upper_bound(limits, chord) - limits.begin())];
    }
  }
  for (std::size_t bin = 0; bin < counts.size(); ++bin) {
    const std::uint64_t sure = found[2 * bin + 2];
    if (counts[bin] < sure || counts[bin] > sure + found[2 * bin + 1] + found[2 * bin + 3]) return false;
  }
  return true;
}

}  // namespace tpacf
