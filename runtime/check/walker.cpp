#include "check/walker.hpp"

#include <cstring>

namespace clsel::checks {
namespace {

// Deeper values are unknown, and longer paths are given up, so that a thread's stack is enough.
constexpr int most_depth = 400;

std::int64_t as_signed(std::uint64_t value, unsigned bits) {
  return static_cast<std::int64_t>(value << (64 - bits)) >> (64 - bits);
}

std::optional<std::uint64_t> number_in(std::span<const std::byte> bytes, std::uint64_t first, std::size_t size) {
  if (size == 0 || first > bytes.size() || size > bytes.size() - first) return std::nullopt;
  std::uint64_t number = 0;
  std::memcpy(&number, &bytes[first], size);
  return number;
}

// The operands have so many `bits`. Nothing for what OpenCL leaves open.
std::optional<std::uint64_t> binary(const Node& node, std::uint64_t a, std::uint64_t b, unsigned bits) {
  const auto read = [&](std::uint64_t value, unsigned size) {
    return node.value != 0 ? analysis::Wide{as_signed(value, size)}
                           : analysis::Wide{value << (64 - size) >> (64 - size)};
  };
  switch (node.op) {
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::multiply_24:
      if (read(a, 24) != read(a, bits) || read(b, 24) != read(b, bits)) return std::nullopt;
      return a * b;
    case Op::divide:
    case Op::remainder:
      if (b == 0) return std::nullopt;
      return node.op == Op::divide ? read(a, bits) / read(b, bits) : read(a, bits) % read(b, bits);
    case Op::shift_left: return a << b % bits;
    case Op::shift_right: return read(a, bits) >> b % bits;
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    case Op::equal: return a == b;
    default: return read(a, bits) < read(b, bits);
  }
}

}  // namespace

Walker::Walker(const KernelOutline& outline, const Launch& launch, const analysis::Tables& tables,
               std::vector<const Touch*> touches, std::uint64_t most_rounds)
    : outline_(outline),
      launch_(launch),
      tables_(tables),
      touches_(std::move(touches)),
      most_rounds_(most_rounds),
      slots_(outline.nodes.size()),
      steps_(outline.nodes.size()) {
  // Operands come before their nodes.
  for (std::size_t id = 0; id < slots_.size(); ++id) {
    const Node& node = outline.nodes[id];
    Lifetime& own = slots_[id].lifetime;
    const auto depend_on = [&](NodeId other) { own = std::max(own, slots_.at(other).lifetime); };
    if (node.op >= Op::global_id && node.op <= Op::group_id) own = for_item;
    if (node.op >= Op::global_id && node.op <= Op::lookup) depend_on(node.a);
    if (node.op >= Op::add && node.op <= Op::less) depend_on(node.b);
    if (node.op == Op::counter) own = for_round;
    for (const Option& option : node.options) {
      depend_on(option.node);
      for (const Step step : option.path) step.is_condition() ? depend_on(step.subject) : void(own = for_round);
    }
  }
}

Walker::Value Walker::value(NodeId id) {
  Slot& slot = slots_[id];
  const Node& node = outline_.nodes[id];
  if (slot.stamp == stamps_[slot.lifetime] || node.op == Op::counter) return slot.value;
  if (depth_ >= most_depth) return std::nullopt;
  ++steps_;
  ++depth_;
  slot.value = compute(node);
  --depth_;
  if (slot.value) *slot.value &= ~std::uint64_t{0} >> (64 - node.bits);
  slot.stamp = stamps_[slot.lifetime];
  return slot.value;
}

Walker::Value Walker::compute(const Node& node) {
  const auto bytes = static_cast<std::size_t>(node.bits / 8);
  switch (node.op) {
    case Op::unknown: return std::nullopt;
    case Op::constant: return node.value;
    case Op::work_dim: return launch_.range.dimensions;
    case Op::choice: return choice(node);
    case Op::argument: {
      const auto* scalar = std::get_if<ScalarArgument>(&launch_.arguments.at(node.a));
      if (scalar == nullptr) return std::nullopt;
      return number_in(std::as_bytes(std::span(scalar->bytes)), static_cast<std::uint64_t>(node.value), bytes);
    }
    case Op::lookup: {
      const auto table = tables_.find(static_cast<std::uint32_t>(node.value));
      const Value offset = table != tables_.end() ? value(node.a) : std::nullopt;
      return offset ? number_in(table->second, *offset, bytes) : std::nullopt;
    }
    default: break;
  }
  if (node.op <= Op::global_offset) return work_item(node);
  const Value a = value(node.a);
  const unsigned bits = outline_.nodes[node.a].bits;
  if (!a || node.op == Op::truncate) return a;
  if (node.op == Op::extend) return node.value != 0 ? static_cast<std::uint64_t>(as_signed(*a, bits)) : *a;
  const Value b = value(node.b);
  return b ? binary(node, *a, *b, bits) : std::nullopt;
}

Walker::Value Walker::work_item(const Node& node) {
  const Value dimension = value(node.a);
  if (!dimension || *dimension > 2) return std::nullopt;
  const std::size_t d = *dimension;
  const NdRange& range = launch_.range;
  switch (node.op) {
    case Op::global_id: return range.offset[d] + item_[d];
    case Op::local_id: return item_[d] % range.local[d];
    case Op::group_id: return item_[d] / range.local[d];
    case Op::global_size: return range.global[d];
    case Op::local_size: return range.local[d];
    case Op::num_groups: return range.groups(d);
    default: return range.offset[d];
  }
}

// Some option has been taken, so it is known if one is certain, or if all that are possible agree.
Walker::Value Walker::choice(const Node& node) {
  Value found;
  bool any = false;
  for (const Option& option : node.options) {
    const auto take = [&](State state) {
      const Value own = value(option.node);
      found = state.certain || !any || found == own ? own : std::nullopt;
      any = true;
      return state.certain;
    };
    if (follow(option.path, {}, std::cref(take))) break;
  }
  return steps_ < most_steps_ ? found : std::nullopt;
}

// Counters for which there is no value become unknown.
Walker::Values Walker::exchange_counters(const Loop& loop, Values values) {
  values.resize(loop.counters.size());
  for (std::size_t i = 0; i < values.size(); ++i) std::swap(slots_[loop.counters[i].node].value, values[i]);
  ++stamps_[for_round];
  return values;
}

// A path goes on from each round of a loop. If it lies behind the loop, its later steps pick the last.
template <class Next>
bool Walker::go_round(std::uint32_t number, State state, const Next& next) {
  const Loop& loop = outline_.loops[number];
  Values values;
  for (const Counter& counter : loop.counters) values.push_back(value(counter.first));
  const Values before = exchange_counters(loop, values);
  entered_.push_back({number, state});
  bool stop = next(state);
  state.first_round = false;
  for (std::uint64_t round = 1; !stop && !loop.counters.empty(); ++round) {
    bool possible = false;
    const auto take = [&](State again) {
      possible = true;
      for (std::size_t i = 0; i < values.size() && again.certain; ++i) values[i] = value(loop.counters[i].next);
      return again.certain;
    };
    const bool certain = follow(loop.again, {}, std::cref(take)) && round < most_rounds_;
    if (!possible) break;
    exchange_counters(loop, certain ? values : Values{});
    stop = next({state.certain && certain, false});
    if (!certain) break;
  }
  entered_.pop_back();
  exchange_counters(loop, before);
  return stop || steps_ >= most_steps_;
}

// If the way out of the loop is unknown, so are the counters that it leaves.
template <class Next>
bool Walker::leave(std::uint32_t number, State state, const Next& next) {
  if (state.certain) return next(state);
  std::vector<std::pair<const Loop*, Values>> forgotten;
  for (auto entered = entered_.rbegin(); entered != entered_.rend(); ++entered) {
    const Loop& loop = outline_.loops[entered->loop];
    forgotten.emplace_back(&loop, exchange_counters(loop, {}));
    if (entered->loop != number) continue;
    state = {entered->before.certain, false};
    break;
  }
  const bool stop = next(state);
  for (auto own = forgotten.rbegin(); own != forgotten.rend(); ++own) exchange_counters(*own->first, own->second);
  return stop;
}

template <class Next>
bool Walker::follow(Step step, State state, const Next& next) {
  if (depth_ >= most_depth) steps_ = std::max(steps_, most_steps_);
  if (++steps_ >= most_steps_) return true;
  const Value holds = step.is_condition() ? value(step.subject) : std::nullopt;
  if (holds && (*holds != 0) != (step.kind == Step::Kind::when)) return false;
  ++depth_;
  const bool stop = step.kind == Step::Kind::loop         ? go_round(step.subject, state, next)
                    : step.kind == Step::Kind::after_loop ? leave(step.subject, state, next)
                                                          : next({state.certain && holds, state.first_round});
  --depth_;
  return stop;
}

bool Walker::follow(std::span<const Step> path, State state, const Then& then) {
  if (path.empty()) return then(state);
  return follow(path.front(), state, [&](State own) { return follow(path.subspan(1), own, then); });
}

// The touches share their first `depth` steps.
bool Walker::visit_all(std::span<const Touch* const> touches, std::size_t depth, State state) {
  while (!touches.empty()) {
    const Touch& first = *touches.front();
    std::size_t count = 1;
    if (first.path.size() == depth) {
      const Value offset = value(first.offset);
      const Value size = value(first.size);
      Visit visit{&first, std::nullopt, size.value_or(0), state.certain, state.first_round};
      if (offset && size) visit.offset = static_cast<std::int64_t>(*offset);
      if (++steps_ >= most_steps_) return true;
      (*visit_)(visit);
    } else {
      while (count < touches.size() && touches[count]->path.size() > depth &&
             touches[count]->path[depth] == first.path[depth])
        ++count;
      if (follow(first.path[depth], state, [&](State own) { return visit_all(touches.first(count), depth + 1, own); }))
        return true;
    }
    touches = touches.subspan(count);
  }
  return false;
}

bool Walker::walk(const Sizes& item, std::uint64_t most_steps, const std::function<void(const Visit&)>& visit) {
  item_ = item;
  most_steps_ = most_steps;
  visit_ = &visit;
  ++stamps_[for_item];
  ++stamps_[for_round];
  if (++steps_ < most_steps && !visit_all(touches_, 0, {}) && steps_ < most_steps) return true;
  // Values that were cut short must not stand for later work-items.
  ++stamps_[for_launch];
  return false;
}

}  // namespace clsel::checks
