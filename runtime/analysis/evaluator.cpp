#include "analysis/evaluator.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

namespace clsel::analysis {
namespace {

// Deeper expressions would risk the stack.
constexpr int most_depth = 400;
constexpr Wide most_multiplicand = Wide{1} << 60;

constexpr Wide power_of_two(int bits) { return Wide{1} << bits; }

// The number nearest to 0 that has the same low bits.
Wide wrapped(Wide value, int bits) {
  return value - floor_divide(value + power_of_two(bits - 1), power_of_two(bits)) * power_of_two(bits);
}

Sum wrapped(const Sum& sum, int bits) {
  Sum result(wrapped(sum.constant, bits));
  for (const Term& term : sum.terms) {
    if (const Wide factor = wrapped(term.factor, bits); factor != 0) result.terms.push_back({term.atom, factor});
  }
  return result;
}

// The least power of two above a number from 0 on.
Wide ceiling(Wide value) { return power_of_two(static_cast<int>(std::bit_width(static_cast<std::uint64_t>(value)))); }

template <class Number>
std::optional<Range> values_of(std::span<const std::byte> table, ByteRange range) {
  Number low = std::numeric_limits<Number>::max();
  Number high = std::numeric_limits<Number>::min();
  for (std::uint64_t i = (range.begin + sizeof low - 1) / sizeof low; i < range.end / sizeof low; ++i) {
    Number value = 0;
    std::memcpy(&value, table.data() + i * sizeof value, sizeof value);
    low = std::min(low, value);
    high = std::max(high, value);
  }
  return low <= high ? std::optional(Range{low, high}) : std::nullopt;
}

}  // namespace

std::optional<Range> values_in(std::span<const std::byte> table, ByteRange range, std::uint64_t size) {
  return size == 1   ? values_of<std::uint8_t>(table, range)
         : size == 2 ? values_of<std::uint16_t>(table, range)
         : size == 4 ? values_of<std::int32_t>(table, range)
         : size == 8 ? values_of<std::int64_t>(table, range)
                     : std::nullopt;
}

Evaluator::Evaluator(const KernelOutline& outline, const Launch& launch, const Tables& tables, Space& space)
    : outline_(outline), launch_(launch), tables_(tables), space_(space), values_(outline.nodes.size()) {
  const NdRange& range = launch.range;
  for (std::size_t d = 0; d < 3; ++d) groups_[d] = space.add({{0, range.groups(d) - 1}});
  for (std::size_t d = 0; d < 3; ++d) {
    locals_[d] = space.add({{0, range.local[d] - 1}});
    space.assume(Sum(range.global[d] - 1) - groups_[d] * range.local[d] - locals_[d], facts_);
  }
  id_atoms_ = space.size();
}

std::vector<Site> Evaluator::sites() {
  std::vector<Site> found;
  // Neighbouring touches share most of their paths.
  Path taken;
  std::vector<Mark> marks;
  for (const Touch& touch : outline_.touches) {
    const auto common = static_cast<std::size_t>(std::ranges::mismatch(taken, touch.path).in1 - taken.begin());
    if (common < taken.size()) back_to(marks[common]);
    taken.resize(common);
    marks.resize(common);
    while (taken.size() < touch.path.size()) {
      const Mark before = mark();
      if (!follow(touch.path[taken.size()])) {
        back_to(before);
        break;
      }
      marks.push_back(before);
      taken.push_back(touch.path[taken.size()]);
    }
    if (taken.size() < touch.path.size()) continue;
    Site site{&touch, touch.writes(), offset_of(touch), bounds(number(touch.size, false)).high};
    site.facts = facts_;
    if (site.size > 0) found.push_back(std::move(site));
  }
  return found;
}

std::vector<Site> Evaluator::vague_sites() {
  const Sum anywhere = anything(64);
  std::vector<Site> found;
  found.reserve(outline_.touches.size());
  for (const Touch& touch : outline_.touches) found.push_back({&touch, touch.writes(), anywhere, 1});
  return found;
}

void Evaluator::back_to(Mark mark) {
  facts_.resize(mark.facts);
  quotients_.resize(mark.quotients);
  for (; trail_.size() > mark.trail; trail_.pop_back())
    values_[trail_.back().node][trail_.back().reading] = std::move(trail_.back().before);
}

const Sum& Evaluator::bind(NodeId node, Reading reading, Sum value) {
  std::optional<Sum>& slot = values_.at(node)[reading];
  trail_.push_back({node, reading, std::exchange(slot, std::move(value))});
  return *slot;
}

Range Evaluator::range_of(int bits, bool is_signed) {
  const Wide low = is_signed ? -power_of_two(bits - 1) : 0;
  return {low, low + power_of_two(bits) - 1};
}

bool Evaluator::within(const Sum& sum, Range range) {
  return range.contains(space_.rough_bounds(sum)) || range.contains(bounds(sum));
}

Sum Evaluator::value(NodeId id) {
  if (const std::optional<Sum>& known = values_.at(id)[as_bits]) return *known;
  space_.spend();
  if (++depth_ > most_depth) throw Exhausted{};
  Sum sum = wrapped(compute(id), node(id).bits);
  --depth_;
  return bind(id, as_bits, std::move(sum));
}

// The node's true value, when its bits are read as signed or unsigned.
Sum Evaluator::number(NodeId id, bool is_signed) {
  Sum sum = value(id);
  const Range type = range_of(node(id).bits, is_signed);
  if (type.contains(space_.rough_bounds(sum))) return sum;
  const Range range = bounds(sum);
  const Wide modulus = power_of_two(node(id).bits);
  const Wide shift = floor_divide(range.low - type.low, modulus) * modulus;
  if (range.low > -endless && range.high - shift <= type.high) return sum - shift;
  const Reading reading = is_signed ? as_signed : as_unsigned;
  const std::optional<Sum>& known = values_[id][reading];
  return known ? *known : bind(id, reading, space_.add({type}));
}

std::optional<Wide> Evaluator::constant(NodeId id, bool is_signed) {
  return value(id).is_constant() ? std::optional(number(id, is_signed).constant) : std::nullopt;
}

Sum Evaluator::compute(NodeId id) {
  const Node& own = node(id);
  switch (own.op) {
    case Op::constant: return own.value;
    case Op::argument: return argument(own);
    case Op::work_dim: return launch_.range.dimensions;
    case Op::global_id:
    case Op::local_id:
    case Op::group_id:
    case Op::global_size:
    case Op::local_size:
    case Op::num_groups:
    case Op::global_offset: return work_item(own);
    case Op::extend: return number(own.a, own.value != 0);
    case Op::truncate: return value(own.a);
    case Op::add: return value(own.a) + value(own.b);
    case Op::subtract: return value(own.a) - value(own.b);
    case Op::multiply:
    case Op::multiply_24:
    case Op::shift_left: return product(own);
    case Op::divide:
    case Op::remainder:
    case Op::shift_right: return division(own);
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor: return bitwise(own);
    case Op::equal:
    case Op::less: {
      const auto possible = [&](bool holds) {
        const Mark before = mark();
        const bool can = assume_comparison(own, holds);
        back_to(before);
        return can;
      };
      return !possible(true) ? 0 : space_.add({{possible(false) ? 0 : 1, 1}});
    }
    case Op::lookup: return lookup(own);
    case Op::choice: return choice(own);
    default: return anything(own.bits);
  }
}

Sum Evaluator::argument(const Node& node) {
  const Argument& given = launch_.arguments.at(node.a);
  const auto first = static_cast<std::size_t>(node.value);
  if (const auto* buffer = std::get_if<BufferArgument>(&given); buffer != nullptr && buffer->image)
    return buffer->image->numbers().at(first / sizeof(std::uint64_t));
  const auto* scalar = std::get_if<ScalarArgument>(&given);
  const std::size_t size = node.bits / 8U;
  if (scalar == nullptr || size == 0 || first > scalar->bytes.size() || size > scalar->bytes.size() - first)
    return anything(node.bits);
  std::uint64_t bits = 0;
  std::memcpy(&bits, &scalar->bytes[first], size);
  return bits;
}

Sum Evaluator::work_item(const Node& node) {
  const NdRange& range = launch_.range;
  const std::optional<Wide> dimension = constant(node.a, false);
  if (!dimension || *dimension > 2) return anything(node.bits);
  const auto d = static_cast<std::size_t>(*dimension);
  switch (node.op) {
    case Op::global_id: return groups_[d] * range.local[d] + locals_[d] + range.offset[d];
    case Op::local_id: return locals_[d];
    case Op::group_id: return groups_[d];
    case Op::global_size: return range.global[d];
    case Op::local_size: return range.local[d];
    case Op::num_groups: return range.groups(d);
    default: return range.offset[d];
  }
}

Sum Evaluator::product(const Node& node) {
  if (node.op == Op::shift_left) {
    const std::optional<Wide> count = constant(node.b, false);
    return count && *count < node.bits ? value(node.a) * power_of_two(static_cast<int>(*count)) : anything(node.bits);
  }
  // What happens to wider factors is left to the device.
  const auto narrow = [&](NodeId id) { return within(number(id, node.value != 0), range_of(24, node.value != 0)); };
  if (node.op == Op::multiply_24 && !(narrow(node.a) && narrow(node.b))) return anything(node.bits);
  const Sum a = value(node.a);
  const Sum b = value(node.b);
  if (a.is_constant()) return b * a.constant;
  if (b.is_constant()) return a * b.constant;
  const Range left = bounds(a);
  const Range right = bounds(b);
  if (std::max({-left.low, left.high, -right.low, right.high}) > most_multiplicand) return anything(node.bits);
  const auto [low, high] =
      std::minmax({left.low * right.low, left.low * right.high, left.high * right.low, left.high * right.high});
  return range_of(64, true).contains({low, high}) ? space_.add({{low, high}}) : anything(node.bits);
}

// Rounds down. The dividend must have bounds within 2^64.
Sum Evaluator::quotient(const Sum& dividend, Wide divisor) {
  Sum whole;
  Sum rest(dividend.constant);
  for (const auto& [atom, factor] : dividend.terms) {
    factor % divisor == 0 ? whole.terms.push_back({atom, factor / divisor}) : rest.terms.push_back({atom, factor});
  }
  // A quotient and a remainder must meet the same atom to add up again.
  for (const Quotient& known : quotients_) {
    if (known.divisor == divisor && known.dividend == rest) return whole + known.value;
  }
  const Range range = bounds(rest);
  if (!range_of(66, true).contains(range)) return space_.add({range_of(65, true)});
  const Sum next = Sum::of(static_cast<AtomId>(space_.size())) * divisor;
  const Sum value = space_.add({.range = {floor_divide(range.low, divisor), floor_divide(range.high, divisor)},
                                .facts = {rest - next, next + (divisor - 1) - rest},
                                .trends = {rest},
                                .trend_scale = 1 / static_cast<double>(divisor)});
  quotients_.push_back({rest, divisor, value});
  return whole + value;
}

Sum Evaluator::division(const Node& node) {
  const bool is_signed = node.value != 0;
  const Sum dividend = number(node.a, is_signed);
  if (node.op == Op::shift_right) {
    const std::optional<Wide> count = constant(node.b, false);
    return count && *count < node.bits ? quotient(dividend, power_of_two(static_cast<int>(*count)))
                                       : anything(node.bits);
  }
  const Sum divisor = number(node.b, is_signed);
  const Range left = bounds(dividend);
  const Range right = bounds(divisor);
  if (right.low <= 0 || !range_of(65, true).contains(left) || !range_of(65, true).contains(right))
    return anything(node.bits);
  const bool divides = node.op == Op::divide;
  if (dividend.is_constant() && divisor.is_constant()) return divides ? left.low / right.low : left.low % right.low;
  // Negative numbers round the other way.
  if (left.low < 0 || !divisor.is_constant()) {
    const Wide most = divides ? std::max(-left.low, left.high) : right.high - 1;
    return space_.add({{left.low < 0 ? -most : 0, most}});
  }
  const Sum result = quotient(dividend, right.low);
  return divides ? result : dividend - wrapped(result, 64) * wrapped(right.low, 64);
}

Sum Evaluator::bitwise(const Node& node) {
  Sum a = number(node.a, true);
  Sum b = number(node.b, true);
  if (a.is_constant() && b.is_constant())
    return node.op == Op::bit_and  ? a.constant & b.constant
           : node.op == Op::bit_or ? a.constant | b.constant
                                   : a.constant ^ b.constant;
  // From here on, `b` is the smaller one.
  const auto size = [&](const Sum& sum) {
    const Range range = bounds(sum);
    return std::pair(!sum.is_constant(), range.low < 0 ? endless : range.high);
  };
  if (size(a) < size(b)) std::swap(a, b);
  const Range small = bounds(b);
  const auto cleared = [&](Wide block) { return wrapped(quotient(a, block), 64) * wrapped(block, 64); };

  if (b.is_constant() && b.constant < 0) {
    if (node.op == Op::bit_xor && b.constant == -1) return Sum(-1) - a;
    return node.op == Op::bit_and && ceiling(-b.constant - 1) == -b.constant ? cleared(-b.constant)
                                                                             : anything(node.bits);
  }
  if (small.low < 0 || small.high > most_multiplicand) return anything(node.bits);
  const Wide block = ceiling(small.high);
  if (node.op == Op::bit_and) return b == Sum(block - 1) ? a - cleared(block) : space_.add({{0, small.high}});
  // Only the bits below `block` change.
  const Sum high = cleared(block);
  return high == a ? a + b : high + space_.add({{0, block - 1}});
}

Sum Evaluator::lookup(const Node& node) {
  const auto table = tables_.find(static_cast<std::uint32_t>(node.value));
  if (table == tables_.end()) return anything(node.bits);
  const auto [values, fresh] = table_values_.try_emplace({table->first, node.bits});
  if (fresh) values->second = values_in(table->second, {0, table->second.size()}, node.bits / 8U);
  const Sum offset = number(node.a, true);
  Sum found = space_.add({values->second.value_or(range_of(node.bits, true))});
  if (!found.is_constant())
    lookups_.push_back({found.terms.front().atom, table->second, {nullptr, false, offset, node.bits / 8, facts_}});
  return found;
}

Sum Evaluator::choice(const Node& node) {
  Atom atom{.range = {endless, -endless}, .first_in_cases = static_cast<AtomId>(space_.size())};
  for (const Option& option : node.options) {
    const Mark before = mark();
    if (follow(option.path)) {
      // Cases must not differ by multiples of 2^bits, or their range would span too much.
      Sum sum = value(option.node);
      if (!within(sum, range_of(node.bits + 1, true))) sum = anything(node.bits);
      const Range range = bounds(sum);
      atom.range = {std::min(atom.range.low, range.low), std::max(atom.range.high, range.high)};
      atom.trends.push_back(sum);
      atom.cases.push_back({sum, {facts_.begin() + static_cast<std::ptrdiff_t>(before.facts), facts_.end()}});
    }
    back_to(before);
  }
  if (atom.cases.empty() || !range_of(66, true).contains(atom.range) || atom.range.low > atom.range.high)
    return anything(node.bits);
  if (std::ranges::count(atom.trends, atom.trends[0]) == std::ssize(atom.trends)) return atom.trends[0];
  return space_.add(std::move(atom));
}

}  // namespace clsel::analysis
