#include "memory/memory_table.hpp"

#include <functional>

namespace clsel {
namespace {

// Scattered blanks would cut each copy into many.
constexpr std::size_t most_blank_segments = 256;

bool among(const MemoryTable::Holders& holders, MemoryId memory) {
  return std::find(holders.begin(), holders.end(), memory) != holders.end();
}

}  // namespace

void MemoryTable::add(BufferRef buffer, bool blank) {
  buffers_[buffer.id] = std::make_shared<Copies>(Holders{head_memory});
  if (!blank) return;
  blanks_[buffer.id].set(buffer.whole(), true);
  started_blank_.insert(buffer.id);
}

void MemoryTable::remove(BufferId buffer) {
  buffers_.erase(buffer);
  complete_.erase(buffer);
  blanks_.erase(buffer);
  started_blank_.erase(buffer);
}

Region MemoryTable::blank(const Extent& extent) const {
  const auto found = blanks_.find(extent.buffer.id);
  return found != blanks_.end() ? found->second.where(extent.region, std::identity{}) : Region{};
}

bool MemoryTable::known_complete(BufferId buffer, MemoryId memory) const {
  const auto found = complete_.find(buffer);
  return found != complete_.end() && among(found->second, memory);
}

Region MemoryTable::missing(const Extent& extent, MemoryId memory) const {
  if (known_complete(extent.buffer.id, memory)) return {};
  return copies(extent.buffer.id).where(extent.region, [&](const Holders& holders) { return !among(holders, memory); });
}

// In growing pieces, so that a buffer in many segments is not walked to its end for the first gap.
bool MemoryTable::holds(const Extent& extent, MemoryId memory) const {
  const ByteRange all = extent.region.hull();
  if (const Holders* holders = copies(extent.buffer.id).uniform(all)) return all.empty() || among(*holders, memory);
  if (known_complete(extent.buffer.id, memory)) return true;
  for (std::uint64_t begin = all.begin, size = 4096; begin < all.end; begin += size, size *= 2) {
    if (!missing({extent.buffer, intersect(extent.region, {begin, begin + size})}, memory).empty()) return false;
  }
  if (extent.region == extent.buffer.whole()) complete_[extent.buffer.id].push_back(memory);
  return true;
}

std::vector<MemoryTable::Gap> MemoryTable::gaps(const Extent& extent, MemoryId memory) const {
  if (const Region zeros = blank(extent); !zeros.empty())
    return gaps({extent.buffer, subtract(extent.region, zeros)}, memory);
  const ExecutorId executor = devices_.executor_of(memory);
  const auto source_among = [&](const Holders& holders) {
    if (among(holders, ram_of(executor))) return ram_of(executor);
    for (const DeviceId device : devices_[executor].devices) {
      if (among(holders, card_of(device))) return card_of(device);
    }
    return holders.at(0);
  };
  const Copies& known = copies(extent.buffer.id);
  if (extent.region.empty() || known_complete(extent.buffer.id, memory)) return {};
  if (const Holders* holders = known.uniform(extent.region.hull()))
    return among(*holders, memory) ? std::vector<Gap>{} : std::vector<Gap>{{extent.region, source_among(*holders)}};

  std::map<MemoryId, Region> by_source;
  known.for_each(extent.region, [&](ByteRange range, const Holders& holders) {
    if (!among(holders, memory)) by_source[source_among(holders)].append(range);
  });
  std::vector<Gap> found;
  for (auto& [source, region] : by_source) found.push_back({std::move(region), source});
  return found;
}

Region MemoryTable::only_in(BufferRef buffer, MemoryId memory) const {
  return copies(buffer.id).where(buffer.whole(), [&](const Holders& holders) { return holders == Holders{memory}; });
}

Region MemoryTable::lost(BufferRef buffer) const {
  return copies(buffer.id).where(buffer.whole(), [](const Holders& holders) { return holders.empty(); });
}

template <class Change>
void MemoryTable::change(const Extent& extent, UndoLog* log, Change&& change) {
  if (extent.region.empty()) return;
  State& state = buffers_.at(extent.buffer.id);
  if (state.use_count() > 1) state = std::make_shared<Copies>(*state);
  const_cast<Copies&>(*state).update(extent.region, [&](ByteRange range, Holders& holders) {
    if (log != nullptr) log->push_back({extent.buffer.id, nullptr, range, holders});
    change(holders);
  });
}

void MemoryTable::copied(const Extent& extent, MemoryId memory, UndoLog* log) {
  change(extent, log, [&](Holders& holders) {
    if (!among(holders, memory)) holders.push_back(memory);
  });
}

void MemoryTable::wrote(const Extent& extent, MemoryId memory, UndoLog* log) {
  if (const auto found = blanks_.find(extent.buffer.id); found != blanks_.end()) {
    found->second.set(extent.region, false);
    if (found->second.segments() == 1 || found->second.segments() > most_blank_segments) blanks_.erase(found);
  }
  const Holders alone{memory};
  if (const auto found = complete_.find(extent.buffer.id); found != complete_.end() && !extent.region.empty())
    found->second = among(found->second, memory) ? alone : Holders{};
  const Region others = copies(extent.buffer.id).where(extent.region, [&](const Holders& old) { return old != alone; });
  change({extent.buffer, others}, log, [&](Holders& holders) { holders = alone; });
}

void MemoryTable::set_state(BufferId buffer, const State& state, UndoLog& log) {
  State& own = buffers_.at(buffer);
  if (own == state) return;
  log.push_back({buffer, std::exchange(own, state)});
  complete_.erase(buffer);
}

void MemoryTable::undo(const UndoLog& log) {
  complete_.clear();
  for (auto last = log.rbegin(); last != log.rend(); ++last) {
    if (last->state) buffers_.at(last->buffer) = last->state;
    change({{last->buffer}, last->range}, nullptr, [&](Holders& holders) { holders = last->holders; });
  }
}

void MemoryTable::drop(const Extent& extent, MemoryId memory) {
  const Region held = subtract(extent.region, missing(extent, memory));
  complete_.erase(extent.buffer.id);
  change({extent.buffer, held}, nullptr,
         [&](Holders& holders) { holders.erase(std::find(holders.begin(), holders.end(), memory)); });
}

}  // namespace clsel
