#pragma once

#include <algorithm>
#include <array>

#include "model/region.hpp"
#include "platform/objects.hpp"

namespace clsel::icd {

/// Rows of equal length, in slices. Its first dimension counts bytes.
class Box {
 public:
  Box(const std::size_t* origin, const std::size_t* region, std::size_t row_pitch, std::size_t slice_pitch) {
    require(origin != nullptr && region != nullptr);
    std::copy_n(region, 3, region_.begin());
    require(std::ranges::count(region_, 0) == 0);
    row_pitch_ = row_pitch != 0 ? row_pitch : region[0];
    const std::size_t slice = offset_of(0, region[1], 0);
    slice_pitch_ = slice_pitch != 0 ? slice_pitch : slice;
    require(row_pitch_ >= region[0] && slice_pitch_ >= slice);
    hull.begin = offset_of(origin[0], origin[1], origin[2]);
    require(!__builtin_add_overflow(hull.begin, offset_of(region[0], region[1] - 1, region[2] - 1), &hull.end));
  }

  /// A buffer's rectangles must be like this, but not those of images.
  bool slices_are_whole_rows() const { return slice_pitch_ % row_pitch_ == 0; }
  std::size_t rows() const { return region_[1] * region_[2]; }
  ByteRange row(std::size_t i) const {
    const std::size_t begin = hull.begin + i % region_[1] * row_pitch_ + i / region_[1] * slice_pitch_;
    return {begin, begin + region_[0]};
  }
  Region bytes() const {
    Region all;
    for (std::size_t i = 0; i < rows(); ++i) all.append(row(i));
    return all;
  }
  ByteRange addresses_in(const void* host) const {
    const auto start = reinterpret_cast<std::uintptr_t>(host);
    return {start + hull.begin, start + hull.end};
  }

  ByteRange hull;

 private:
  std::size_t offset_of(std::size_t x, std::size_t y, std::size_t z) const {
    std::size_t rows = 0;
    std::size_t slices = 0;
    require(!__builtin_mul_overflow(y, row_pitch_, &rows) && !__builtin_mul_overflow(z, slice_pitch_, &slices) &&
            !__builtin_add_overflow(x, rows, &x) && !__builtin_add_overflow(x, slices, &x));
    return x;
  }

  std::array<std::size_t, 3> region_{};
  std::size_t row_pitch_ = 0;
  std::size_t slice_pitch_ = 0;
};

}  // namespace clsel::icd
