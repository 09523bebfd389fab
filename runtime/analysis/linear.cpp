#include "analysis/linear.hpp"

#include <algorithm>
#include <cmath>

namespace clsel::analysis {
namespace {

// With these, no product or sum below overflows.
constexpr Wide most_factor = Wide{1} << 50;
constexpr Wide most_constant = Wide{1} << 72;
constexpr std::size_t most_terms = 32;
// For one bound. What is left then gets a rough one.
constexpr std::int64_t most_eliminations = 2000;

Wide common_divisor(Wide a, Wide b) { return b == 0 ? magnitude(a) : common_divisor(b, a % b); }

bool is_tame(const Sum& sum) {
  return sum.terms.size() <= most_terms && magnitude(sum.constant) <= most_constant &&
         std::ranges::all_of(sum.terms, [](const Term& term) { return magnitude(term.factor) <= most_factor; });
}

Sum without_latest(Sum sum) {
  sum.terms.pop_back();
  return sum;
}

}  // namespace

Sum Sum::of(AtomId atom) {
  Sum sum;
  sum.terms = {{atom, 1}};
  return sum;
}

Sum operator+(const Sum& a, const Sum& b) {
  Sum sum(a.constant + b.constant);
  sum.terms.reserve(a.terms.size() + b.terms.size());
  auto other = b.terms.begin();
  for (Term term : a.terms) {
    for (; other != b.terms.end() && other->atom < term.atom; ++other) sum.terms.push_back(*other);
    if (other != b.terms.end() && other->atom == term.atom) term.factor += other++->factor;
    if (term.factor != 0) sum.terms.push_back(term);
  }
  sum.terms.insert(sum.terms.end(), other, b.terms.end());
  return sum;
}

Sum operator*(Sum sum, Wide factor) {
  if (factor == 0) return {};
  sum.constant *= factor;
  for (Term& term : sum.terms) term.factor *= factor;
  return sum;
}

void Space::spend() {
  if (--steps_left_ < 0) throw Exhausted{};
}

Sum Space::add(Atom atom) {
  if (atom.range.low == atom.range.high) return atom.range.low;
  atoms_.push_back(std::move(atom));
  return Sum::of(static_cast<AtomId>(atoms_.size() - 1));
}

bool Space::assume(Sum sum, Facts& facts) {
  if (!is_tame(sum)) return true;
  if (upper(sum, facts) < 0) return false;
  while (is_tame(sum) && !sum.is_constant() && rough_bounds(sum).low < 0) {
    // Atoms are whole numbers, so dividing and rounding down makes the fact stronger.
    Wide divisor = 0;
    for (const Term& term : sum.terms) divisor = common_divisor(divisor, term.factor);
    for (Term& term : sum.terms) term.factor /= divisor;
    sum.constant = floor_divide(sum.constant, divisor);
    if (std::ranges::find(facts, sum) != facts.end()) break;
    facts.push_back(sum);
    assume_only_case(sum, facts);
    assume_of_extreme(sum, facts);
    const Term latest = sum.terms.back();
    Range range = atoms_[latest.atom].range;
    for (const Sum& fact : facts) {
      if (fact.terms.size() != 1 || fact.terms[0].atom != latest.atom) continue;
      if (fact.terms[0].factor == 1) range.low = std::max(range.low, -fact.constant);
      if (fact.terms[0].factor == -1) range.high = std::min(range.high, fact.constant);
    }
    sum = without_latest(sum) + latest.factor * (latest.factor > 0 ? range.high : range.low);
  }
  return true;
}

// A fact may rule out all but one case of its latest atom, as in min(max(y, 0), last) when the minimum is `last`.
void Space::assume_only_case(const Sum& fact, Facts& facts) {
  const Term latest = fact.terms.back();
  std::vector<Facts> possible;
  for (const Atom::Case& one : atoms_[latest.atom].cases) {
    if (!is_tame(one.value)) return;
    Facts own = one.facts;
    own.push_back(without_latest(fact) + one.value * latest.factor);
    if (upper(own.back(), facts) >= 0) possible.push_back(std::move(own));
  }
  for (std::size_t i = 0; possible.size() == 1 && i < possible[0].size(); ++i) assume(possible[0][i], facts);
}

// What is at most min(a, b) is at most a, and at most b.
void Space::assume_of_extreme(const Sum& fact, Facts& facts) {
  const Term latest = fact.terms.back();
  for (const Atom::Case& one : atoms_[latest.atom].cases) {
    if (!one.value.is_constant() && one.value.terms.back().atom >= atoms_[latest.atom].first_in_cases) continue;
    if (is_tame(one.value) && upper((Sum::of(latest.atom) - one.value) * (latest.factor > 0 ? 1 : -1), facts) <= 0)
      assume(without_latest(fact) + one.value * latest.factor, facts);
  }
}

Wide Space::rough_upper(const Sum& sum) const {
  if (!is_tame(sum)) return endless;
  Wide bound = sum.constant;
  for (const auto& [atom, factor] : sum.terms)
    bound += factor * (factor > 0 ? atoms_[atom].range.high : atoms_[atom].range.low);
  return std::clamp(bound, -endless, endless);
}

Wide Space::upper(const Sum& sum, const Facts& facts) {
  Known known;
  for (const Sum& fact : facts) known.push_back(&fact);
  patience_ = most_eliminations;
  return eliminate(sum, known);
}

// The latest atom gives way to its range, to a fact that bounds it, or to each of its cases; the least result stands.
Wide Space::eliminate(const Sum& sum, const Known& known) {
  if (sum.is_constant() || !is_tame(sum) || --patience_ < 0) return rough_upper(sum);
  spend();
  const Term latest = sum.terms.back();
  const Atom& atom = atoms_[latest.atom];
  const Sum rest = without_latest(sum);
  Wide best = eliminate(rest, known);
  if (best < endless)
    best = std::min(best + latest.factor * (latest.factor > 0 ? atom.range.high : atom.range.low), endless);

  const auto try_fact = [&](const Sum& fact) {
    const Term own = fact.terms.back();
    if (own.atom != latest.atom || (own.factor > 0) == (latest.factor > 0) || !is_tame(fact)) return;
    const Wide divisor = common_divisor(own.factor, latest.factor);
    const Wide scale = magnitude(own.factor) / divisor;
    const Wide bound = eliminate(sum * scale + fact * (magnitude(latest.factor) / divisor), known);
    if (bound < endless) best = std::min(best, floor_divide(bound, scale));
  };
  for (const Sum* fact : known) try_fact(*fact);
  std::ranges::for_each(atom.facts, try_fact);

  Wide worst = atom.cases.empty() ? endless : -endless;
  for (auto next = atom.cases.begin(); next != atom.cases.end() && worst < best; ++next) {
    Known more = known;
    for (const Sum& fact : next->facts) more.push_back(&fact);
    worst = std::max(worst, is_tame(next->value) ? eliminate(rest + next->value * latest.factor, more) : endless);
  }
  return std::max(std::min(best, worst), -endless);
}

double Space::slope(const Sum& sum, AtomId along) {
  double total = 0;
  for (const auto& [atom, factor] : sum.terms) {
    spend();
    double steepest = atom == along ? 1 : 0;
    for (const Sum& trend : atoms_[atom].trends) {
      const double own = slope(trend, along) * atoms_[atom].trend_scale;
      if (std::abs(own) > std::abs(steepest)) steepest = own;
    }
    total += steepest * static_cast<double>(factor);
  }
  return total;
}

}  // namespace clsel::analysis
