#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

#include "model/fields.hpp"
#include "model/ids.hpp"

namespace clsel {

/// `opaque` stands for a struct or anything else that clsel cannot check.
enum class ElementType : std::uint8_t {
  opaque,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  float32,
  float64
};

/// 0 for `opaque`.
std::uint64_t size_of(ElementType type);
bool is_floating(ElementType type);
/// NumPy's name, as in "float32".
std::string_view numpy_name(ElementType type);
/// OpenCL C's name, as in "float".
std::string_view opencl_name(ElementType type);
std::optional<ElementType> from_numpy_name(std::string_view name);
std::optional<ElementType> from_opencl_name(std::string_view name);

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

/// Names a buffer to someone who may never have seen it.
struct BufferRef {
  BufferId id{};
  std::uint64_t bytes = 0;
  CLSEL_FIELDS(id, bytes)

  ByteRange whole() const { return {0, bytes}; }
};

/// Some bytes of one buffer.
struct Extent {
  BufferRef buffer;
  ByteRange range;
  CLSEL_FIELDS(buffer, range)
};

template <class Extents>
std::uint64_t total_bytes(const Extents& extents) {
  std::uint64_t bytes = 0;
  for (const Extent& extent : extents) bytes += extent.range.size();
  return bytes;
}

}  // namespace clsel
