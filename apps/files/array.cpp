#include "files/array.hpp"

#include <sys/mman.h>

#include <array>
#include <cstring>

#include "files/formats.hpp"

namespace files {
namespace {

namespace fs = std::filesystem;

std::string extension_of(const fs::path& path) {
  std::string extension = path.extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return extension;
}

bool is_image(const std::string& extension) {
  return extension == ".png" || extension == ".pgm" || extension == ".ppm";
}

Array read_any(const fs::path& path, std::optional<clsel_type> raw_type) {
  std::error_code error;
  const std::uint64_t size = fs::file_size(path, error);
  const File file(error ? nullptr : std::fopen(path.c_str(), "rb"));
  if (!file) refuse("{}", error ? error.message() : std::strerror(errno));
  if (size == 0) refuse("it is empty");

  // Raw data may begin with any bytes, so a given type and another extension settle the matter.
  const std::string extension = extension_of(path);
  if (raw_type && extension != ".npy" && !is_image(extension)) {
    if (size % size_of(*raw_type) != 0)
      refuse("its {} bytes are no whole number of {}-byte elements", size, size_of(*raw_type));
    return read_elements(file.get(), size, *raw_type, {size / size_of(*raw_type)});
  }
  std::array<char, 6> head{};
  const std::string_view magic(head.data(), std::fread(head.data(), 1, head.size(), file.get()));
  std::rewind(file.get());
  if (magic == "\x93NUMPY") return read_npy(file.get(), size);
  if (magic.starts_with("\x89PNG")) return read_png(file.get(), size);
  for (const char* kind : {"P2", "P3", "P5", "P6"}) {
    if (magic.starts_with(kind)) return read_pnm(file.get(), size);
  }
  refuse("it is not a .npy, PNG, PGM or PPM file{}",
         extension == ".npy" || is_image(extension) ? "" : "; raw data needs a type");
}

}  // namespace

std::size_t size_of(clsel_type type) {
  constexpr std::array<std::size_t, 12> sizes{1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 4, 8};
  return sizes.at(type);
}

std::uint64_t count_of(const Shape& shape) {
  std::uint64_t count = 1;
  for (const std::uint64_t extent : shape) {
    if (extent == 0) refuse("its shape has no elements");
    if (extent > (std::uint64_t{1} << 44) / count) refuse("its shape has more than 2^44 elements");
    count *= extent;
  }
  return count;
}

Array::Array(clsel_type type, Shape shape) : type_(type), shape_(std::move(shape)), count_(count_of(shape_)) {
  const std::size_t size = count_ * size_of(type);
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) refuse("its {} bytes do not fit in this host's memory", size);
  madvise(pages, size, MADV_HUGEPAGE);
  data_ = {static_cast<std::byte*>(pages), [size](std::byte* data) { munmap(data, size); }};
}

std::span<std::byte> Array::bytes() const { return {data_.get(), count_ * size_of(type_)}; }

void Array::reshape(Shape shape) {
  if (count_of(shape) != count_) refuse("the shape has {} elements, but the file has {}", count_of(shape), count_);
  shape_ = std::move(shape);
}

void require_elements(std::FILE* file, std::uint64_t size, clsel_type type, const Shape& shape) {
  const std::uint64_t needed = count_of(shape) * size_of(type);
  const std::uint64_t left = size - static_cast<std::uint64_t>(std::ftell(file));
  if (left < needed) refuse("it is cut off: its header promises {} bytes of data, and it has {}", needed, left);
}

Array read_elements(std::FILE* file, std::uint64_t size, clsel_type type, const Shape& shape) {
  require_elements(file, size, type, shape);
  Array array(type, shape);
  if (std::fread(array.bytes().data(), array.bytes().size(), 1, file) != 1) refuse("{}", std::strerror(errno));
  return array;
}

void swap_bytes(std::span<std::byte> bytes, std::size_t element_size) {
  for (std::size_t i = 0; i < bytes.size() && element_size > 1; i += element_size)
    std::ranges::reverse(bytes.subspan(i, element_size));
}

Array load(const fs::path& path, std::optional<clsel_type> raw_type) {
  try {
    return read_any(path, raw_type);
  } catch (const clsel::Failure& failure) {
    refuse("cannot read {}: {}", path.string(), failure.what());
  }
}

void check_savable(const fs::path& path, const Array& array) {
  const std::string extension = extension_of(path);
  const Shape& shape = array.shape();
  const bool grey = shape.size() == 2 && extension != ".ppm";
  const bool colour = shape.size() == 3 && shape[2] == 3 && extension != ".pgm";
  if (is_image(extension) && ((array.type() != CLSEL_UINT8 && array.type() != CLSEL_UINT16) || (!grey && !colour))) {
    refuse(
        "cannot write {}: an image is uint8 or uint16, shaped [height, width] for grey or [height, width, 3] for "
        "colour; "
        "use .npy for anything else",
        path.string());
  }
  check_writable(path, extension == ".png" ? 0 : array.bytes().size());
}

void save(const fs::path& path, const Array& array) {
  check_savable(path, array);
  write_whole(path, [&, extension = extension_of(path)](std::FILE* file) {
    if (extension == ".npy") return write_npy(file, array);
    if (extension == ".png") return write_png(file, array);
    if (is_image(extension)) return write_pnm(file, array);
    std::fwrite(array.bytes().data(), 1, array.bytes().size(), file);
  });
}

}  // namespace files
