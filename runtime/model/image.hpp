#pragma once

// An image is a buffer of pixels without padding. A device sees a real image only while a chunk runs.

#include <array>
#include <compare>
#include <cstdint>

#include "model/fields.hpp"

namespace clsel {

/// All numbers are OpenCL's.
struct ImageFormat {
  std::uint64_t access = 0;  ///< CL_MEM_READ_ONLY or the like.
  std::uint32_t type = 0;    ///< CL_MEM_OBJECT_IMAGE2D or the like.
  std::uint32_t channel_order = 0;
  std::uint32_t channel_type = 0;
  CLSEL_FIELDS(access, type, channel_order, channel_type)

  auto operator<=>(const ImageFormat&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// What a kernel's outline may ask of an image argument, as if that were a struct of 64-bit numbers.
enum class ImageNumber : std::uint8_t { pixel_bytes, row_bytes, slice_bytes, bytes, width, height, depth, count };

struct ImageShape {
  ImageFormat format;
  std::uint64_t pixel_bytes = 0;
  std::array<std::uint64_t, 3> size{1, 1, 1};  ///< In pixels. The layers of an array are its last dimension.
  CLSEL_FIELDS(format, pixel_bytes, size)

  std::uint64_t row_bytes() const { return pixel_bytes * size[0]; }
  std::uint64_t slice_bytes() const { return row_bytes() * size[1]; }
  std::uint64_t bytes() const { return slice_bytes() * size[2]; }
  /// A kernel's footprints are whole rows, or whole pixels if there is only one row.
  std::uint64_t unit_bytes() const { return bytes() == row_bytes() ? pixel_bytes : row_bytes(); }
  std::array<std::uint64_t, static_cast<std::size_t>(ImageNumber::count)> numbers() const {
    return {pixel_bytes, row_bytes(), slice_bytes(), bytes(), size[0], size[1], size[2]};
  }
  auto operator<=>(const ImageShape&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// The bytes of a sampler argument.
struct SamplerModes {
  std::uint32_t normalized = 0;
  std::uint32_t addressing = 0;
  std::uint32_t filter = 0;
};

}  // namespace clsel
