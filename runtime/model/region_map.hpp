#pragma once

#include <map>

#include "model/region.hpp"

namespace clsel {

/// A value for each byte, kept as segments. Neighbouring segments differ.
template <class Value>
class RegionMap {
 public:
  RegionMap() : RegionMap(Value{}) {}
  explicit RegionMap(Value everywhere) : segments_{{0, std::move(everywhere)}} {}

  std::size_t segments() const { return segments_.size(); }
  bool operator==(const RegionMap&) const = default;

  /// The value of all bytes of the range, if they have one.
  const Value* uniform(ByteRange range) const {
    const auto next = segments_.upper_bound(range.begin);
    return next == segments_.end() || next->first >= range.end ? &std::prev(next)->second : nullptr;
  }

  /// Calls `visit(ByteRange, const Value&)` in ascending order.
  template <class Visit>
  void for_each(const Region& region, Visit&& visit) const {
    auto next = segments_.upper_bound(region.hull().begin);
    region.for_each_range([&](ByteRange range) {
      for (next = after(segments_, next, range.begin);; ++next) {
        const std::uint64_t end = next == segments_.end() ? range.end : std::min(next->first, range.end);
        visit(ByteRange{range.begin, end}, std::prev(next)->second);
        if (end == range.end) return;
        range.begin = end;
      }
    });
  }

  /// The bytes of the region whose value passes the test.
  template <class Test>
  Region where(const Region& region, Test&& test) const {
    if (const Value* one = uniform(region.hull())) return test(*one) ? region : Region{};
    Region found;
    for_each(region, [&](ByteRange range, const Value& value) {
      if (test(value)) found.append(range);
    });
    return found;
  }

  /// Calls `change(ByteRange, Value&)` for the segments of the region.
  template <class Change>
  void update(const Region& region, Change&& change) {
    auto next = segments_.upper_bound(region.hull().begin);
    region.for_each_range([&](ByteRange range) {
      const auto first = split_at(next, range.begin);
      const auto end = split_at(first, range.end);
      for (auto own = first; own != end; ++own) change(ByteRange{own->first, std::next(own)->first}, own->second);
      for (next = first; next != segments_.end() && next->first <= range.end;) {
        const bool joins = next != segments_.begin() && std::prev(next)->second == next->second;
        next = joins ? segments_.erase(next) : std::next(next);
      }
    });
  }

  void set(const Region& region, const Value& value) {
    const auto next = segments_.upper_bound(region.hull().begin);
    const auto own = std::prev(next);
    if (next != segments_.end() && next->first < region.hull().end) {
      return update(region, [&](ByteRange, Value& old) { old = value; });
    }
    if (own->second == value) return;
    // Repeated work mostly changes the value of one whole segment.
    if (region.contiguous() && next != segments_.end() && region.hull() == ByteRange{own->first, next->first} &&
        next->second != value && (own == segments_.begin() || std::prev(own)->second != value)) {
      own->second = value;
      return;
    }
    update(region, [&](ByteRange, Value& old) { old = value; });
  }

 private:
  using Segments = std::map<std::uint64_t, Value>;

  // The first segment that begins after `byte`, which is not before `from`. The rows of a column are neighbours here.
  template <class Map, class Iterator>
  static Iterator after(Map& segments, Iterator from, std::uint64_t byte) {
    for (int steps = 0; steps < 4; ++steps, ++from) {
      if (from == segments.end() || from->first > byte) return from;
    }
    return segments.upper_bound(byte);
  }

  auto split_at(typename Segments::iterator from, std::uint64_t byte) {
    const auto next = after(segments_, from, byte);
    const auto own = std::prev(next);
    return own->first == byte ? own : segments_.emplace_hint(next, byte, own->second);
  }

  Segments segments_;  // By their first bytes.
};

}  // namespace clsel
