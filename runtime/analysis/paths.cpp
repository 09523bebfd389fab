// What the evaluator learns from conditions and loops.

#include <algorithm>
#include <utility>

#include "analysis/evaluator.hpp"
#include "analysis/launches.hpp"

namespace clsel::analysis {
namespace {

// No loop gets this far.
constexpr Wide most_rounds = Wide{1} << 64;
constexpr std::size_t most_guesses = 4;
// Each level of choices doubles the work.
constexpr int most_flag_depth = 3;

}  // namespace

bool Evaluator::assume_comparison(const Node& comparison, bool holds) {
  const auto at_least_zero = [&](const Sum& sum) { return space_.assume(sum, facts_); };
  const int bits = node(comparison.a).bits;
  if (comparison.op == Op::equal) {
    const Sum difference = number(comparison.a, true) - number(comparison.b, true);
    if (holds) return at_least_zero(difference) && at_least_zero(difference * -1);
    const Range range = bounds(difference);
    return (range.low < 0 || at_least_zero(difference - 1)) && (range.high > 0 || at_least_zero(difference * -1 - 1));
  }
  const bool is_signed = comparison.value != 0;
  const Sum larger = number(holds ? comparison.b : comparison.a, is_signed) - (holds ? 1 : 0);
  const NodeId smaller = holds ? comparison.a : comparison.b;
  // As unsigned, a negative number is above all that the signed type holds. So `i - 1 < n` also says that i > 0.
  if (!is_signed && within(larger, {-1, range_of(bits, true).high}) && within(value(smaller), range_of(bits, true)))
    return at_least_zero(value(smaller)) && at_least_zero(larger - value(smaller));
  return at_least_zero(larger - number(smaller, is_signed));
}

bool Evaluator::is_flag(NodeId id, int depth) const {
  const Node& own = node(id);
  if (own.op == Op::constant || (own.op == Op::extend && node(own.a).bits == 1)) return true;
  return own.op == Op::choice && depth < most_flag_depth &&
         std::ranges::any_of(own.options, [&](const Option& option) { return is_flag(option.node, depth + 1); });
}

// A variable that branches have set to constants tells which of them was taken, if only one can have been.
bool Evaluator::assume_flag(NodeId flag, bool set, int depth) {
  const Node& own = node(flag);
  if (!is_flag(flag, depth)) return true;
  if (own.op == Op::constant) return (own.value != 0) == set;
  if (own.op == Op::extend) return assume(own.a, set);
  const auto take = [&](const Option& option) {
    const bool contradicts = node(option.node).op == Op::constant && (node(option.node).value != 0) != set;
    return !contradicts && follow(option.path) && assume_flag(option.node, set, depth + 1);
  };
  const Option* only = nullptr;
  for (const Option& option : own.options) {
    const Mark before = mark();
    const bool possible = take(option);
    back_to(before);
    if (possible && std::exchange(only, &option) != nullptr) return true;
  }
  return only != nullptr && take(*only);
}

bool Evaluator::assume(NodeId condition, bool holds) {
  space_.spend();
  const Node& own = node(condition);
  if (own.op == Op::equal && node(own.b).op == Op::constant && node(own.b).value == 0 && !assume_flag(own.a, !holds))
    return false;
  if (own.op == Op::equal || own.op == Op::less) return assume_comparison(own, holds);
  // That is how a `bool` is read.
  if (own.op == Op::truncate && holds && !assume_flag(own.a, true)) return false;
  if (own.op == Op::choice) {
    // `a && b` holds in one way only.
    std::vector<const Option*> ways;
    for (const Option& option : own.options) {
      if (node(option.node).op != Op::constant || (node(option.node).value != 0) == holds) ways.push_back(&option);
    }
    if (ways.size() == 1) return follow(ways[0]->path) && assume(ways[0]->node, holds);
  }
  const std::optional<Wide> known = constant(condition, false);
  return !known || (*known != 0) == holds;
}

bool Evaluator::follow(const Path& path) {
  return std::ranges::all_of(path, [&](Step step) { return follow(step); });
}

bool Evaluator::follow(Step step) {
  if (step.is_condition()) return assume(step.subject, step.kind == Step::Kind::when);
  if (step.kind != Step::Kind::loop) return true;
  // A flag and a value that the same loop has set both lead here. All that is known so far speaks of one last round.
  const Loop& loop = outline_.loops.at(step.subject);
  const auto is_bound = [&](const Counter& counter) { return values_.at(counter.node)[as_bits].has_value(); };
  if (trial_depth_ == 0 && std::ranges::none_of(loop.counters, is_bound)) enter(loop);
  return true;
}

bool Evaluator::is_sure(const Touch& touch, Range offsets) {
  const Sum offset = offset_of(touch);
  return std::ranges::all_of(decisive_steps(touch.path), [&](Step step) {
    if (!step.is_condition()) return false;
    const Mark before = mark();
    const bool may_fail = assume(step.subject, step.kind != Step::Kind::when);
    const Range skipped = may_fail ? bounds(offset) : Range{};
    back_to(before);
    return (!may_fail || skipped.low > offsets.high || skipped.high < offsets.low) && follow(step);
  });
}

// What a round adds to the counter, if that is the same whatever it holds.
std::optional<Wide> Evaluator::step_of(const Counter& counter) {
  for (const bool is_signed : {true, false}) {
    const Mark before = mark();
    const Sum now = bind(counter.node, as_bits, space_.add({range_of(node(counter.node).bits, is_signed)}));
    const Sum step = value(counter.next) - now;
    back_to(before);
    if (step.is_constant()) return step.constant;
  }
  return std::nullopt;
}

// A range that holds the counter's first value, and that a round cannot leave, as for one that halves or doubles.
std::optional<Range> Evaluator::invariant_of(const Loop& loop, const Counter& counter) {
  const Range first = bounds(value(counter.first));
  const Wide most = range_of(node(counter.node).bits, true).high / 2;
  if (first.low < 0 || first.high > most) return std::nullopt;
  for (const Range guess : {Range{0, first.high}, Range{0, most}}) {
    const Mark before = mark();
    bind(counter.node, as_bits, space_.add({guess}));
    const Range next = follow(loop.again) ? bounds(value(counter.next)) : first;
    back_to(before);
    if (guess.contains(next)) return Range{std::min(first.low, next.low), std::max(first.high, next.high)};
  }
  return std::nullopt;
}

// A counter with a fixed step is its first value plus the step times the round's number. That number is bounded by
// induction: if the rounds up to some guess show that the loop ends before the guess, there are no later ones.
void Evaluator::enter(const Loop& loop) {
  ++trial_depth_;
  struct Line {
    NodeId node;
    Sum first;
    Wide step;
  };
  std::vector<Line> lines;
  std::vector<std::pair<NodeId, Range>> invariants;
  std::vector<Wide> guesses;
  for (const Counter& counter : loop.counters) {
    const Sum first = value(counter.first);
    if (const std::optional<Wide> step = step_of(counter)) {
      lines.push_back({counter.node, first, *step});
      // The rounds that it takes to wrap.
      const Range start = bounds(first);
      for (const bool is_signed : {true, false}) {
        const Range type = range_of(node(counter.node).bits, is_signed);
        if (*step != 0 && type.contains(start))
          guesses.push_back((*step > 0 ? type.high - start.high : start.low - type.low) / magnitude(*step));
      }
    } else if (const std::optional<Range> range = invariant_of(loop, counter)) {
      invariants.emplace_back(counter.node, *range);
    }
  }
  const auto bind_all = [&](Wide last_round) {
    Sum round = space_.add({{0, last_round}});
    for (const auto& [counter, range] : invariants) bind(counter, as_bits, space_.add({range}));
    for (const Line& line : lines) bind(line.node, as_bits, line.first + round * line.step);
    return round;
  };
  // A condition may add something to its counter first, so half of a guess can succeed where all of it fails.
  std::ranges::sort(guesses);
  guesses.erase(std::unique(guesses.begin(), guesses.end()), guesses.end());
  guesses.resize(std::min(guesses.size(), most_guesses));
  for (std::size_t i = 0, count = guesses.size(); i < count; ++i) guesses.push_back(guesses[i] / 2);
  Wide last_round = most_rounds;
  for (auto guess = guesses.begin(); guess != guesses.end() && last_round == most_rounds; ++guess) {
    const Mark before = mark();
    const Sum round = bind_all(*guess);
    const Wide reached = follow(loop.again) ? std::max<Wide>(bounds(round).high + 1, 0) : 0;
    back_to(before);
    if (reached <= *guess) last_round = reached;
  }
  --trial_depth_;
  bind_all(last_round);
}

}  // namespace clsel::analysis
