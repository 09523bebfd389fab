#pragma once

// Sums of integer unknowns, and bounds on them. Every bound is safe, though not always the tightest.

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <span>
#include <vector>

namespace clsel::analysis {

__extension__ using Wide = __int128;

/// Stands for no bound.
constexpr Wide endless = Wide{1} << 120;

constexpr Wide magnitude(Wide value) { return value < 0 ? -value : value; }
/// Rounds down. The divisor is positive.
constexpr Wide floor_divide(Wide value, Wide divisor) { return value / divisor - (value % divisor < 0 ? 1 : 0); }

using AtomId = std::uint32_t;

struct Term {
  AtomId atom = 0;
  Wide factor = 0;
  bool operator==(const Term&) const = default;
};

struct Sum {
  Sum(Wide value = 0) : constant(value) {}
  static Sum of(AtomId atom);

  bool is_constant() const { return terms.empty(); }
  bool operator==(const Sum&) const = default;

  Wide constant;
  boost::container::small_vector<Term, 4> terms;  ///< Ascending by atom, and without zeros.
};

Sum operator+(const Sum& a, const Sum& b);
Sum operator*(Sum sum, Wide factor);
inline Sum operator-(const Sum& a, const Sum& b) { return a + b * -1; }

struct Range {
  Wide low = 0;
  Wide high = 0;
  bool contains(Range other) const { return low <= other.low && other.high <= high; }
};

/// Sums that are known to be 0 or more.
using Facts = std::vector<Sum>;

/// An unknown. All that it says of itself is in terms of earlier atoms, so bounds follow by removing the latest first.
struct Atom {
  struct Case {
    Sum value;
    Facts facts;
  };

  Range range;
  Facts facts;
  std::vector<Case> cases;  ///< If there are any, it equals one of them.
  std::vector<Sum> trends;  ///< It grows about like the steepest of these, times `trend_scale`.
  double trend_scale = 1;
  AtomId first_in_cases = 0;  ///< What the atoms from this one on say may hold only within their case.
};

/// Thrown when the analysis has used up its steps.
struct Exhausted {};

class Space {
 public:
  /// A constant if the range has one value.
  Sum add(Atom atom);
  std::size_t size() const { return atoms_.size(); }
  Atom& operator[](AtomId atom) { return atoms_[atom]; }

  /// Adds that `sum` is 0 or more, with what follows for its earlier atoms. Returns false if that cannot be.
  bool assume(Sum sum, Facts& facts);

  Wide upper(const Sum& sum, const Facts& facts);
  Range bounds(const Sum& sum, const Facts& facts) { return {-upper(sum * -1, facts), upper(sum, facts)}; }
  /// From the atoms' ranges alone, which is quick.
  Range rough_bounds(const Sum& sum) const { return {-rough_upper(sum * -1), rough_upper(sum)}; }

  /// About how much the sum grows with one atom.
  double slope(const Sum& sum, AtomId along);

  void spend();

 private:
  using Known = boost::container::small_vector<const Sum*, 32>;

  Wide rough_upper(const Sum& sum) const;
  Wide eliminate(const Sum& sum, const Known& known);
  void assume_only_case(const Sum& fact, Facts& facts);
  void assume_of_extreme(const Sum& fact, Facts& facts);

  std::vector<Atom> atoms_;
  std::int64_t steps_left_ = 2'000'000;
  std::int64_t patience_ = 0;
};

}  // namespace clsel::analysis
