#include "engine/plan_cache.hpp"

#include <boost/container_hash/hash.hpp>

namespace clsel {
namespace {

// The cache starts afresh at this size, which bounds its memory.
constexpr std::size_t most_plans = 4096;
// A launch may meet its buffers in a few states, as in a loop that writes one of them now and then.
constexpr std::size_t most_plans_of_a_launch = 4;
// Remembering a buffer's state costs a copy of it. That is little for so few segments, and for any that the launch
// goes through anyway.
constexpr std::size_t few_segments = 64;

std::uint64_t hash_of(const Launch& launch) {
  auto hash = static_cast<std::size_t>(launch.kernel);
  boost::hash_range(hash, launch.range.global.begin(), launch.range.global.end());
  boost::hash_range(hash, launch.range.offset.begin(), launch.range.offset.end());
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    for (const std::uint64_t value : {static_cast<std::uint64_t>(argument.buffer.id), argument.bounds.begin,
                                      argument.bounds.end, static_cast<std::uint64_t>(argument.band.origin)})
      boost::hash_combine(hash, value);
  });
  return hash;
}

bool same_but_for_scalars(const Argument& a, const Argument& b) {
  const Overloaded same{
      [](const BufferArgument& x, const BufferArgument& y) { return x == y; },
      [](const ScalarArgument& x, const ScalarArgument& y) { return x.bytes.size() == y.bytes.size(); },
      [](const LocalArgument& x, const LocalArgument& y) { return x.bytes == y.bytes; },
      [](const NullArgument&, const NullArgument&) { return true; }, [](const auto&, const auto&) { return false; }};
  return std::visit(same, a, b);
}

bool same_findings(const Launch& a, const Launch& b) {
  return a.findings == b.findings || (a.findings && b.findings && *a.findings == *b.findings);
}

bool same_but_for_scalars(const Launch& a, const Launch& b) {
  const auto same = [](const Argument& x, const Argument& y) { return same_but_for_scalars(x, y); };
  return a.kernel == b.kernel && a.range == b.range && a.driver_picks_local == b.driver_picks_local &&
         a.stream == b.stream && a.pieces == b.pieces && same_findings(a, b) &&
         std::ranges::equal(a.arguments, b.arguments, same);
}

}  // namespace

PlanCache::Entry* PlanCache::find(const Launch& launch, std::uint64_t epoch) {
  if (std::exchange(epoch_, epoch) != epoch || entries_.size() >= most_plans || numbers_ >= most_plans) {
    entries_ = {};
    numbers_ = 0;
  }
  const auto [bucket, fresh] = entries_.try_emplace(hash_of(launch));
  bucket_ = &bucket->second;
  seen_ = !fresh;
  const auto holds = [&](std::pair<BufferId, MemoryTable::State>& was) {
    if (&table_.copies(was.first) == was.second.get()) return true;
    if (table_.copies(was.first) != *was.second) return false;
    // Next time, the addresses will tell.
    was.second = table_.state(was.first);
    return true;
  };
  for (Entry& entry : *bucket_) {
    if (same_but_for_scalars(*entry.launch, launch) && std::ranges::all_of(entry.before, holds) &&
        entry.repeats_left > 0)
      return &entry;
  }
  return nullptr;
}

bool PlanCache::worth_adding(const Launch& launch) const {
  bool worth = seen_;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    worth = worth && (table_.copies(argument.buffer.id).segments() <= few_segments ||
                      2 * reach(launch, argument.buffer.id, launch.range.whole()).size() >= argument.buffer.bytes);
  });
  return worth;
}

PlanCache::States PlanCache::states_of(const Launch& launch) const {
  States states;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    const BufferId buffer = argument.buffer.id;
    if (std::ranges::count(states, buffer, &States::value_type::first) == 0)
      states.emplace_back(buffer, table_.state(buffer));
  });
  return states;
}

PlanCache::Entry& PlanCache::add(Entry entry) {
  std::erase_if(*bucket_, [](const Entry& other) { return other.repeats_left == 0; });
  if (bucket_->size() == most_plans_of_a_launch) bucket_->erase(bucket_->begin());
  entry.number = ++numbers_;
  entry.scalars = scalars_of(*entry.launch);
  return bucket_->emplace_back(std::move(entry));
}

}  // namespace clsel
