#include "model/changes.hpp"

#include <array>
#include <bit>
#include <bitset>
#include <cstring>

namespace clsel {
namespace {

// More ranges would cost the table of memories more than they save in transfers.
constexpr std::size_t most_ranges = 128;
constexpr std::uint64_t least_range_bytes = 4096;

template <class Visit>
void with_unit(std::uint64_t unit, Visit&& visit) {
  unit == 1   ? visit(std::uint8_t{})
  : unit == 2 ? visit(std::uint16_t{})
  : unit == 4 ? visit(std::uint32_t{})
              : visit(std::uint64_t{});
}

// Calls `visit(ByteRange, mask, values)` with the range up to a record's last change.
template <class Visit>
void for_each_record(std::string_view changes, std::uint64_t unit, ByteRange limits, Visit&& visit) {
  while (changes.size() >= record_head_bytes) {
    std::array<std::uint64_t, 2> head{};
    std::memcpy(head.data(), changes.data(), sizeof head);
    const auto [offset, mask] = head;
    const std::uint64_t size = record_head_bytes + unit * static_cast<std::uint64_t>(std::popcount(mask));
    if (size > changes.size()) return;
    const ByteRange range{offset, offset + unit * std::bit_width(mask)};
    if (range.begin < range.end && limits.contains(range)) visit(range, mask, changes.data() + record_head_bytes);
    changes.remove_prefix(size);
  }
}

}  // namespace

void find_changes(const std::byte* before, const std::byte* after, ByteRange range, std::uint64_t unit,
                  std::string& changes) {
  with_unit(unit, [&]<class Unit>(Unit old) {
    struct {
      std::uint64_t offset, mask;
      std::array<Unit, block_units> values;
    } record{};
    for (std::uint64_t at = 0; at < range.size(); at += sizeof record.values) {
      const std::uint64_t bytes = std::min<std::uint64_t>(sizeof record.values, range.size() - at);
      if (std::memcmp(before + at, after + at, bytes) == 0) continue;
      record.offset = range.begin + at;
      record.mask = 0;
      std::size_t count = 0;
      for (std::uint64_t i = 0; i < bytes / sizeof old; ++i) {
        std::memcpy(&old, before + at + i * sizeof old, sizeof old);
        std::memcpy(&record.values[count], after + at + i * sizeof old, sizeof old);
        const std::uint64_t changed = record.values[count] != old ? 1 : 0;
        record.mask |= changed << i;
        count += changed;
      }
      changes.append(reinterpret_cast<const char*>(&record), record_head_bytes + count * sizeof old);
    }
  });
}

void apply_changes(std::string_view changes, std::uint64_t unit, ByteRange limits, std::byte* first) {
  with_unit(unit, [&]<class Unit>(Unit) {
    for_each_record(changes, unit, limits, [&](ByteRange range, std::uint64_t mask, const char* values) {
      std::byte* block = first + (range.begin - limits.begin);
      if (mask == UINT64_MAX) return void(std::memcpy(block, values, range.size()));
      for (; mask != 0; mask &= mask - 1, values += sizeof(Unit))
        std::memcpy(block + static_cast<std::size_t>(std::countr_zero(mask)) * sizeof(Unit), values, sizeof(Unit));
    });
  });
}

Region changed_region(std::string_view changes, std::uint64_t unit, ByteRange limits) {
  const std::uint64_t size = std::max(least_range_bytes, std::bit_ceil(limits.size() / most_ranges + 1));
  std::bitset<most_ranges> changed;
  for_each_record(changes, unit, limits, [&](ByteRange range, std::uint64_t, const char*) {
    changed.set((range.begin - limits.begin) / size).set((range.end - 1 - limits.begin) / size);
  });
  Region region;
  for (std::size_t i = 0; i < most_ranges; ++i) {
    if (changed[i]) region.append(intersect({limits.begin + i * size, limits.begin + (i + 1) * size}, limits));
  }
  return region;
}

}  // namespace clsel
