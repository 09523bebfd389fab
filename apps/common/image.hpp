#pragma once

#include "files/array.hpp"
#include "files/io.hpp"

namespace common {

/// Loads an image and calls `use(image, pixels, build_option)`, where the option defines PIXEL for the kernel.
template <class Use>
void with_image(const std::string& path, Use&& use) {
  const files::Array image = files::load(path);
  const std::size_t dimensions = image.shape().size();
  if ((image.type() != CLSEL_UINT8 && image.type() != CLSEL_UINT16) || dimensions < 2 || dimensions > 3) {
    files::refuse("{} is not an image of 8 or 16 bits", path);
  }
  if (image.type() == CLSEL_UINT8) return use(image, image.as<std::uint8_t>(), "-DPIXEL=uchar");
  use(image, image.as<std::uint16_t>(), "-DPIXEL=ushort");
}

}  // namespace common
