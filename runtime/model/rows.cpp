#include "model/rows.hpp"

#include <cstring>

#include "model/error.hpp"

namespace clsel {
namespace {

// Entries travel with the launch. Reads may take in a few layers too many, so that is all that they get.
constexpr std::uint64_t most_entries_of_reads = 1024;

}  // namespace

LayerBounds bounds_from_rows(const BufferArgument& argument, const NdRange& range, std::span<const std::byte> table,
                             bool provisional) {
  const std::uint64_t size = size_of(argument.rows.type);
  const std::uint64_t unused_bits = is_signed_integer(argument.rows.type) ? 64 - 8 * size : 0;
  const auto entry = [&](std::uint64_t i) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &table[i * size], size);
    return static_cast<std::int64_t>(bits << unused_bits) >> unused_bits;
  };
  // Ids beyond the table own nothing.
  const auto rows_of = [&](Chunk layers) {
    const Chunk owners = owners_in(argument, range, layers);
    const std::uint64_t last = table.size() / size - 1;
    return std::pair(std::min(owners.first - std::min(owners.first, argument.halo), last),
                     std::min(owners.end() + std::min(argument.halo, last), last));
  };
  const auto [first_row, end_row] = rows_of(range.whole());
  for (std::uint64_t i = first_row; i <= end_row && !provisional; ++i) {
    if (entry(i) < (i == first_row ? 0 : entry(i - 1)))
      reject("row starts must ascend from 0 or more, but entry {} is {}", i, entry(i));
  }
  const std::uint64_t bytes = argument.buffer.bytes;
  const std::uint64_t unit = std::min(argument.slice + argument.group_slice, bytes) * argument.element_bytes;
  const auto start = [&](std::uint64_t row) {
    const auto slices = static_cast<std::uint64_t>(std::max<std::int64_t>(entry(row), 0));
    return slices > bytes / unit ? bytes : slices * unit;
  };
  const std::uint64_t layers = range.layers();
  LayerBounds bounds{argument.writes() ? 1 : (layers - 1) / most_entries_of_reads + 1};
  for (std::uint64_t layer = 0; layer < layers; layer += bounds.step) {
    const auto [first, end] = rows_of({layer, std::min(bounds.step, layers - layer)});
    bounds.entries.push_back({start(first), std::max(start(first), start(end))});
  }
  return bounds;
}

}  // namespace clsel
