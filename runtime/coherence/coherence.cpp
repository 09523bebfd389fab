#include "coherence/coherence.hpp"

#include <boost/icl/interval_map.hpp>
#include <set>
#include <unordered_map>

namespace clsel {
namespace {

using Holders = std::set<MemoryId>;
using Span = boost::icl::right_open_interval<std::uint64_t>;
using Copies = boost::icl::interval_map<std::uint64_t, Holders, boost::icl::partial_absorber, std::less,
                                        boost::icl::inplace_plus, boost::icl::inter_section, Span>;

Span span_of(ByteRange range) { return {range.begin, range.end}; }
Copies::segment_type held_by(ByteRange range, MemoryId memory) { return {span_of(range), Holders{memory}}; }

// Repeated launches mostly confirm what is known, and a look is far cheaper than a change.
template <class Test>
bool one_segment_passes(const Copies& copies, ByteRange range, Test test) {
  const auto segment = copies.find(range.begin);
  return segment != copies.end() && segment->first.upper() >= range.end && test(segment->second);
}

}  // namespace

struct Coherence::Buffers : std::unordered_map<BufferId, Copies> {};

Coherence::Coherence() : buffers_(std::make_unique<Buffers>()) {}
Coherence::~Coherence() = default;

void Coherence::add(BufferRef buffer) { (*buffers_)[buffer.id] += held_by(buffer.whole(), head_memory); }

void Coherence::remove(BufferId buffer) { buffers_->erase(buffer); }

std::vector<Gap> Coherence::gaps(const Extent& extent, MemoryId memory) const {
  std::vector<Gap> found;
  if (extent.range.empty()) return found;
  const auto note = [&](ByteRange range, std::optional<MemoryId> source) {
    if (range.empty()) return;
    if (!found.empty() && found.back().range.end == range.begin && found.back().source == source) {
      found.back().range.end = range.end;
    } else {
      found.push_back({range, source});
    }
  };
  std::uint64_t seen = extent.range.begin;
  for (auto [segment, end] = buffers_->at(extent.buffer.id).equal_range(span_of(extent.range)); segment != end;
       ++segment) {
    const ByteRange range = intersect({segment->first.lower(), segment->first.upper()}, extent.range);
    note({seen, range.begin}, std::nullopt);
    if (!segment->second.contains(memory)) note(range, *segment->second.begin());
    seen = range.end;
  }
  note({seen, extent.range.end}, std::nullopt);
  return found;
}

bool Coherence::holds(const Extent& extent, MemoryId memory) const {
  const auto among = [&](const Holders& holders) { return holders.contains(memory); };
  return extent.range.empty() || one_segment_passes(buffers_->at(extent.buffer.id), extent.range, among) ||
         gaps(extent, memory).empty();
}

std::vector<ByteRange> Coherence::only_in(BufferId buffer, MemoryId memory) const {
  std::vector<ByteRange> found;
  for (const auto& [span, holders] : buffers_->at(buffer)) {
    if (holders.size() == 1 && holders.contains(memory)) found.push_back({span.lower(), span.upper()});
  }
  return found;
}

void Coherence::drop(BufferRef buffer, MemoryId memory) { buffers_->at(buffer.id) -= held_by(buffer.whole(), memory); }

void Coherence::copied(const Extent& extent, MemoryId memory) {
  if (extent.range.empty()) return;
  Copies& copies = buffers_->at(extent.buffer.id);
  // Thousands of devices may hold one segment. Unless the new holder makes it equal to a neighbour, which only costs
  // a spare segment, it can join without a copy of the set.
  const auto segment = copies.find(extent.range.begin);
  if (segment != copies.end() && segment->first == span_of(extent.range) && segment->second.size() > 8) {
    const_cast<Holders&>(segment->second).insert(memory);
  } else {
    copies += held_by(extent.range, memory);
  }
}

void Coherence::wrote(const Extent& extent, MemoryId memory) {
  if (extent.range.empty()) return;
  Copies& copies = buffers_->at(extent.buffer.id);
  const auto is_sole_holder = [&](const Holders& holders) { return holders.size() == 1 && holders.contains(memory); };
  if (!one_segment_passes(copies, extent.range, is_sole_holder)) copies.set(held_by(extent.range, memory));
}

void Coherence::lose(MemoryId memory) {
  for (auto& [id, copies] : *buffers_) {
    if (!copies.empty()) copies -= held_by({0, copies.rbegin()->first.upper()}, memory);
  }
}

}  // namespace clsel
