#pragma once

// Array and image files. Every function refuses bad input with a clsel::Failure that names the file and the cause.

#include <clsel/clsel.hpp>
#include <filesystem>
#include <functional>
#include <optional>

namespace files {

using Shape = std::vector<std::uint64_t>;

/// The type and shape of elements that lie in C order, and in this machine's byte order.
class Form {
 public:
  Form(clsel_type type, Shape shape);

  clsel_type type() const { return type_; }
  const Shape& shape() const { return shape_; }
  std::uint64_t count() const { return count_; }
  std::uint64_t size_bytes() const;
  /// The new shape must have as many elements.
  void reshape(Shape shape);

 private:
  clsel_type type_;
  Shape shape_;
  std::uint64_t count_;
};

/// Such elements in memory.
class Array : public Form {
 public:
  /// Zeros.
  explicit Array(Form form);
  Array(clsel_type type, Shape shape) : Array(Form(type, std::move(shape))) {}

  std::span<std::byte> bytes() const { return {data_.get(), size_bytes()}; }
  template <class T>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(data_.get()), count()};
  }

 private:
  std::shared_ptr<std::byte> data_;
};

std::size_t size_of(clsel_type type);
/// The elements of a shape. It refuses none, and more than 2^44.
std::uint64_t count_of(const Shape& shape);

/// Gets, or fills, the bytes of an array from `first` on. Pieces come in order.
using PieceVisitor = std::function<void(std::uint64_t first, std::span<std::byte> piece)>;
constexpr std::uint64_t piece_bytes = 16 << 20;
/// Visits so many bytes in pieces of `step`, which all use the same memory. That starts as zeros.
void for_each_piece_of(std::uint64_t bytes, std::uint64_t step, const PieceVisitor& visit);

/// How a file holds its elements.
struct Stored {
  Form form;
  std::uint64_t offset = 0;
  bool fortran_order = false;
  bool big_endian = false;
};

/// How to take a file of no known format.
struct Raw {
  std::optional<clsel_type> type;  ///< Without one, such a file is refused.
  bool forced = false;             ///< The file is raw data, whatever it looks like.
};

/// A file of .npy, PNG, PGM or PPM, whatever its name. Images are [height, width] or [height, width, 3] of uint8 or
/// uint16, without alpha. Only an image is read at once.
class Source {
 public:
  explicit Source(std::filesystem::path path, Raw raw = {});

  const Form& form() const { return image_ ? *image_ : stored_.form; }
  Array load() const;
  /// A matrix comes in whole rows.
  void for_each_piece(const PieceVisitor& visit) const;

 private:
  void open(Raw raw);
  void read(std::uint64_t first, std::span<std::byte> piece) const;

  std::filesystem::path path_;
  Stored stored_{{CLSEL_UINT8, {}}};
  std::optional<Array> image_;
};

inline Array load(const std::filesystem::path& path, std::optional<clsel_type> raw_type = std::nullopt) {
  return Source(path, {raw_type}).load();
}

/// Refuses what `save` would, as far as that can be known beforehand.
void check_savable(const std::filesystem::path& path, const Form& form);
/// The extension chooses the format: .npy, .png, .pgm, .ppm, and raw data for any other.
void save(const std::filesystem::path& path, const Array& array);
/// The same without holding it all, unless it is an image.
void save(const std::filesystem::path& path, const Form& form, const PieceVisitor& fill);

}  // namespace files
