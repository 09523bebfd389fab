#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "model/fields.hpp"
#include "model/ids.hpp"
#include "model/region.hpp"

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
bool is_signed_integer(ElementType type);
/// NumPy's name, as in "float32".
std::string_view numpy_name(ElementType type);
/// OpenCL C's name, as in "float".
std::string_view opencl_name(ElementType type);
std::optional<ElementType> from_numpy_name(std::string_view name);
std::optional<ElementType> from_opencl_name(std::string_view name);

/// Where a buffer lies between its uses. Any other value is the id of one device.
enum class Home : std::uint32_t { spread = UINT32_MAX - 1, head };

/// Names a buffer to someone who may never have seen it.
struct BufferRef {
  BufferId id{};
  std::uint64_t bytes = 0;
  Home home = Home::head;
  CLSEL_FIELDS(id, bytes, home)

  /// Whether the head has no copy of it.
  bool distributed() const { return home != Home::head; }
  ByteRange whole() const { return {0, bytes}; }
  bool operator==(const BufferRef&) const = default;
};

/// Some bytes of one buffer.
struct Extent {
  BufferRef buffer;
  Region region;
  CLSEL_FIELDS(buffer, region)
};

template <class Extents>
std::uint64_t total_bytes(const Extents& extents) {
  std::uint64_t bytes = 0;
  for (const Extent& extent : extents) bytes += extent.region.size();
  return bytes;
}

}  // namespace clsel
