#pragma once

// What a chunk has changed in its private copy of a buffer, as it travels: records of two 64-bit numbers and some
// values. The first number is the offset of a block of 64 units. The second has a bit for each of them that has
// changed, and their new values follow. Records may come in any order.

#include <cstddef>
#include <string>

#include "model/region.hpp"

namespace clsel {

constexpr std::uint64_t block_units = 64;
constexpr std::uint64_t record_head_bytes = 16;

/// Appends the records for a range of whole units. Both pointers are to the range's first byte.
void find_changes(const std::byte* before, const std::byte* after, ByteRange range, std::uint64_t unit,
                  std::string& changes);

/// `first` points to the first byte of `limits`. Like the next, it ignores what a faulty device has put beyond them.
void apply_changes(std::string_view changes, std::uint64_t unit, ByteRange limits, std::byte* first);

/// A few ranges that hold all changes.
Region changed_region(std::string_view changes, std::uint64_t unit, ByteRange limits);

}  // namespace clsel
