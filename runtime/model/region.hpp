#pragma once

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <cstdint>

#include "model/fields.hpp"

namespace clsel {

/// The bytes [begin, end).
struct ByteRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  CLSEL_FIELDS(begin, end)

  std::uint64_t size() const { return end - begin; }
  bool empty() const { return end == begin; }
  bool contains(ByteRange other) const { return other.empty() || (begin <= other.begin && other.end <= end); }
  bool operator==(const ByteRange&) const = default;
};

inline ByteRange intersect(ByteRange a, ByteRange b) {
  const std::uint64_t begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

/// The least range that contains both.
inline ByteRange hull(ByteRange a, ByteRange b) {
  return a.empty() ? b : b.empty() ? a : ByteRange{std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

/// Rows of `width` bytes that start `pitch` bytes apart: a column or a tile of a matrix.
struct StridedBox {
  std::uint64_t begin = 0;
  std::uint64_t width = 0;
  std::uint64_t pitch = 0;
  std::uint64_t rows = 1;
  CLSEL_FIELDS(begin, width, pitch, rows)

  ByteRange row(std::uint64_t i) const { return {begin + i * pitch, begin + i * pitch + width}; }
  std::uint64_t end() const { return row(rows - 1).end; }
  bool operator==(const StridedBox&) const = default;
};

/// A set of bytes. Its boxes ascend and do not interleave, and equal sets have equal boxes.
class Region {
 public:
  Region() = default;
  Region(std::uint64_t begin, std::uint64_t end) : Region(ByteRange{begin, end}) {}
  Region(ByteRange range) {
    if (!range.empty()) boxes_.push_back({range.begin, range.size()});
  }
  explicit Region(StridedBox box);

  /// The range must not start before the region's end.
  void append(ByteRange range);

  bool empty() const { return boxes_.empty(); }
  /// Whether it is one range, or none.
  bool contiguous() const { return empty() || (boxes_.size() == 1 && boxes_[0].rows == 1); }
  std::uint64_t size() const;
  ByteRange hull() const { return empty() ? ByteRange{} : ByteRange{boxes_.front().begin, boxes_.back().end()}; }
  const auto& boxes() const { return boxes_; }
  bool operator==(const Region&) const = default;

  /// Calls `visit(ByteRange)` in ascending order.
  template <class Visit>
  void for_each_range(Visit&& visit) const {
    for (const StridedBox& box : boxes_) {
      for (std::uint64_t i = 0; i < box.rows; ++i) visit(box.row(i));
    }
  }

  CLSEL_FIELDS(boxes_)

 private:
  boost::container::small_vector<StridedBox, 1> boxes_;
};

Region unite(const Region& a, const Region& b);
Region intersect(const Region& a, const Region& b);
Region subtract(const Region& a, const Region& b);
bool overlap(const Region& a, const Region& b);
/// The same bytes, `offset` further on.
Region shifted(const Region& region, std::uint64_t offset);

}  // namespace clsel
