#pragma once

// Array and image files. Every function refuses bad input with a clsel::Failure that names the file and the cause.

#include <clsel/clsel.hpp>
#include <filesystem>
#include <optional>

namespace files {

using Shape = std::vector<std::uint64_t>;

/// Elements in C order and this machine's byte order.
class Array {
 public:
  /// Zeros.
  Array(clsel_type type, Shape shape);

  clsel_type type() const { return type_; }
  const Shape& shape() const { return shape_; }
  std::uint64_t count() const { return count_; }
  std::span<std::byte> bytes() const;
  template <class T>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(data_.get()), count_};
  }
  /// The new shape must have as many elements.
  void reshape(Shape shape);

 private:
  clsel_type type_;
  Shape shape_;
  std::uint64_t count_;
  std::shared_ptr<std::byte> data_;
};

std::size_t size_of(clsel_type type);
/// The elements of a shape. It refuses none, and more than 2^44.
std::uint64_t count_of(const Shape& shape);

/// Reads .npy, PNG, PGM or PPM, whatever the file's name. Images are [height, width] or [height, width, 3] of uint8
/// or uint16, without alpha. Any other file is raw data, if there is a `raw_type`.
Array load(const std::filesystem::path& path, std::optional<clsel_type> raw_type = std::nullopt);

/// Refuses what `save` would, as far as that can be known beforehand.
void check_savable(const std::filesystem::path& path, const Array& array);
/// The extension chooses the format: .npy, .png, .pgm, .ppm, and raw data for any other.
void save(const std::filesystem::path& path, const Array& array);

}  // namespace files
