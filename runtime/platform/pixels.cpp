#include "platform/pixels.hpp"

#include <CL/cl_half.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <string_view>

namespace clsel::icd {
namespace {

// The channels in the order of their bytes. An x is padding.
std::string_view channels_of(cl_channel_order order) {
  switch (order) {
    case CL_R:
    case CL_INTENSITY:
    case CL_LUMINANCE: return "r";
    case CL_A: return "a";
    case CL_RG: return "rg";
    case CL_RA: return "ra";
    case CL_RGB: return "rgb";
    case CL_RGBA: return "rgba";
    case CL_BGRA: return "bgra";
    case CL_ARGB: return "argb";
    case CL_Rx: return "rx";
    case CL_RGx: return "rgx";
    case CL_RGBx: return "rgbx";
    default: return "";
  }
}

struct ChannelType {
  enum Kind : std::uint8_t { unknown, unsigned_norm, signed_norm, unsigned_int, signed_int, floating, packed };
  Kind kind = unknown;
  std::size_t bytes = 0;      // Of a channel, or of a packed pixel.
  std::array<int, 3> bits{};  // Of a packed pixel's red, green and blue. Blue's are the lowest.
};

ChannelType channel_type(cl_channel_type type) {
  switch (type) {
    case CL_UNORM_INT8: return {ChannelType::unsigned_norm, 1};
    case CL_UNORM_INT16: return {ChannelType::unsigned_norm, 2};
    case CL_SNORM_INT8: return {ChannelType::signed_norm, 1};
    case CL_SNORM_INT16: return {ChannelType::signed_norm, 2};
    case CL_UNSIGNED_INT8: return {ChannelType::unsigned_int, 1};
    case CL_UNSIGNED_INT16: return {ChannelType::unsigned_int, 2};
    case CL_UNSIGNED_INT32: return {ChannelType::unsigned_int, 4};
    case CL_SIGNED_INT8: return {ChannelType::signed_int, 1};
    case CL_SIGNED_INT16: return {ChannelType::signed_int, 2};
    case CL_SIGNED_INT32: return {ChannelType::signed_int, 4};
    case CL_HALF_FLOAT: return {ChannelType::floating, 2};
    case CL_FLOAT: return {ChannelType::floating, 4};
    case CL_UNORM_SHORT_565: return {ChannelType::packed, 2, {5, 6, 5}};
    case CL_UNORM_SHORT_555: return {ChannelType::packed, 2, {5, 5, 5}};
    case CL_UNORM_INT_101010: return {ChannelType::packed, 4, {10, 10, 10}};
    default: return {};
  }
}

// It rounds to even and saturates, as write_imagef does.
std::int64_t normalised(cl_uint word, std::int64_t least, std::int64_t most) {
  const float scaled = std::bit_cast<float>(word) * static_cast<float>(most);
  return std::isnan(scaled) ? 0 : std::lrint(std::clamp(scaled, static_cast<float>(least), static_cast<float>(most)));
}

std::int64_t channel_of(const ChannelType& type, cl_uint word) {
  const std::int64_t top = (std::int64_t{1} << (8 * type.bytes)) - 1;
  switch (type.kind) {
    case ChannelType::unsigned_norm: return normalised(word, 0, top);
    case ChannelType::signed_norm: return normalised(word, -top / 2 - 1, top / 2);
    case ChannelType::unsigned_int: return std::min<std::int64_t>(word, top);
    case ChannelType::signed_int: return std::clamp<std::int64_t>(std::bit_cast<cl_int>(word), -top / 2 - 1, top / 2);
    default: return type.bytes == 2 ? cl_half_from_float(std::bit_cast<float>(word), CL_HALF_RTE) : word;
  }
}

}  // namespace

std::size_t pixel_bytes(cl_image_format format) {
  const ChannelType type = channel_type(format.image_channel_data_type);
  const std::string_view channels = channels_of(format.image_channel_order);
  const bool needs_packing = channels == "rgb" || channels == "rgbx";
  if (needs_packing != (type.kind == ChannelType::packed)) return 0;
  return needs_packing ? type.bytes : type.bytes * channels.size();
}

std::string pixel_of(cl_image_format format, const void* colour) {
  std::array<cl_uint, 5> words{};
  std::memcpy(words.data(), colour, sizeof(cl_uint4));
  const ChannelType type = channel_type(format.image_channel_data_type);
  const auto low_bytes = [&](std::int64_t value) {
    return std::string(reinterpret_cast<const char*>(&value), type.bytes);
  };
  if (type.kind == ChannelType::packed) {
    std::int64_t value = 0;
    for (std::size_t i = 0; i < 3; ++i)
      value = value << type.bits.at(i) | normalised(words.at(i), 0, (1 << type.bits.at(i)) - 1);
    return low_bytes(value);
  }
  std::string pixel;
  for (const char channel : channels_of(format.image_channel_order))
    pixel += low_bytes(channel_of(type, words.at(std::string_view("rgbax").find(channel))));
  return pixel;
}

}  // namespace clsel::icd
