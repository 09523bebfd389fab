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

void seek(std::FILE* file, std::uint64_t offset) {
  if (fseeko(file, static_cast<off_t>(offset), SEEK_SET) != 0) refuse("{}", std::strerror(errno));
}

// Some indices of the first axis, which in the file runs fastest.
void read_fortran_order(std::FILE* file, const Stored& stored, std::uint64_t first, std::span<std::byte> piece) {
  const Shape& shape = stored.form.shape();
  const std::size_t size = size_of(stored.form.type());
  Shape strides(shape.size(), size);
  for (std::size_t d = shape.size() - 1; d > 0; --d) strides[d - 1] = strides[d] * shape[d];
  const std::uint64_t rows = piece.size() / strides[0];
  Shape position(shape.size());
  for (std::uint64_t run = 0, offset = 0; run < strides[0] / size; ++run) {
    if (run == 0 || rows < shape[0]) seek(file, stored.offset + (run * shape[0] + first / strides[0]) * size);
    for (std::uint64_t row = 0; row < rows; ++row) read_exactly(file, piece.subspan(offset + row * strides[0], size));
    for (std::size_t d = 1; d < shape.size(); ++d) {
      offset += strides[d];
      if (++position[d] < shape[d]) break;
      offset -= strides[d] * shape[d];
      position[d] = 0;
    }
  }
}

template <class Work>
void reading(const fs::path& path, Work&& work) {
  try {
    work();
  } catch (const clsel::Failure& failure) {
    refuse("cannot read {}: {}", path.string(), failure.what());
  }
}

File open_to_read(const fs::path& path) {
  File file(std::fopen(path.c_str(), "rb"));
  if (!file) refuse("{}", std::strerror(errno));
  return file;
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

Form::Form(clsel_type type, Shape shape) : type_(type), shape_(std::move(shape)), count_(count_of(shape_)) {}

std::uint64_t Form::size_bytes() const { return count_ * size_of(type_); }

void Form::reshape(Shape shape) {
  if (count_of(shape) != count_) refuse("the shape has {} elements, but the file has {}", count_of(shape), count_);
  shape_ = std::move(shape);
}

Array::Array(Form form) : Form(std::move(form)) {
  const std::size_t size = size_bytes();
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) refuse("its {} bytes do not fit in this host's memory", size);
  madvise(pages, size, MADV_HUGEPAGE);
  data_ = {static_cast<std::byte*>(pages), [size](std::byte* data) { munmap(data, size); }};
}

void for_each_piece_of(std::uint64_t bytes, std::uint64_t step, const PieceVisitor& visit) {
  std::vector<std::byte> piece(std::min(bytes, step));
  for (std::uint64_t first = 0; first < bytes; first += step)
    visit(first, {piece.data(), std::min(step, bytes - first)});
}

void require_elements(std::FILE* file, std::uint64_t size, clsel_type type, const Shape& shape) {
  const std::uint64_t needed = count_of(shape) * size_of(type);
  const std::uint64_t left = size - static_cast<std::uint64_t>(std::ftell(file));
  if (left < needed) refuse("it is cut off: its header promises {} bytes of data, and it has {}", needed, left);
}

void read_exactly(std::FILE* file, std::span<std::byte> into) {
  if (fread_unlocked(into.data(), into.size(), 1, file) != 1)
    refuse("{}", std::feof(file) != 0 ? "it has become shorter" : std::strerror(errno));
}

void swap_bytes(std::span<std::byte> bytes, std::size_t element_size) {
  for (std::size_t i = 0; i < bytes.size() && element_size > 1; i += element_size)
    std::ranges::reverse(bytes.subspan(i, element_size));
}

Source::Source(fs::path path, Raw raw) : path_(std::move(path)) {
  reading(path_, [&] { open(raw); });
}

void Source::open(Raw raw) {
  std::error_code error;
  const std::uint64_t size = fs::file_size(path_, error);
  if (error) refuse("{}", error.message());
  const File file = open_to_read(path_);
  if (size == 0) refuse("it is empty");

  std::array<char, 4096> bytes{};
  const std::string_view head(bytes.data(), std::fread(bytes.data(), 1, bytes.size(), file.get()));
  std::rewind(file.get());
  const std::string extension = extension_of(path_);
  if (!raw.forced) {
    if (head.starts_with("\x93NUMPY")) return void(stored_ = read_npy_header(file.get(), size));
    if (head.starts_with("\x89PNG")) return void(image_ = read_png(file.get(), size));
    if (is_pnm(head)) return void(image_ = read_pnm(file.get(), size));
    if (const std::string_view format = foreign_format(head, extension); !format.empty()) {
      refuse("it is not a .npy, PNG, PGM or PPM file, but {}; convert it{}", format,
             raw.type ? R"(, or give "raw": true to take its bytes as they are)" : "");
    }
    const bool promises_format = extension == ".npy" || is_image(extension);
    if (!raw.type || promises_format)
      refuse("it is not a .npy, PNG, PGM or PPM file{}", promises_format ? "" : "; raw data needs a type");
  }
  const clsel_type type = raw.type.value_or(CLSEL_UINT8);
  if (size % size_of(type) != 0) refuse("its {} bytes are no whole number of {}-byte elements", size, size_of(type));
  stored_ = {{type, {size / size_of(type)}}};
}

void Source::read(std::uint64_t first, std::span<std::byte> piece) const {
  reading(path_, [&] {
    const File file = open_to_read(path_);
    seek(file.get(), stored_.offset + first);
    stored_.fortran_order ? read_fortran_order(file.get(), stored_, first, piece) : read_exactly(file.get(), piece);
    if (stored_.big_endian) swap_bytes(piece, size_of(form().type()));
  });
}

Array Source::load() const {
  if (image_) return *image_;
  std::optional<Array> array;
  reading(path_, [&] { array.emplace(form()); });
  read(0, array.value().bytes());
  return array.value();
}

void Source::for_each_piece(const PieceVisitor& visit) const {
  if (image_) return visit(0, image_->bytes());
  const Shape& shape = form().shape();
  const std::uint64_t row = shape.size() > 1 ? form().size_bytes() / shape[0] : size_of(form().type());
  const std::uint64_t unit = row <= piece_bytes || stored_.fortran_order ? row : piece_bytes;
  for_each_piece_of(form().size_bytes(), std::max(piece_bytes / unit * unit, unit),
                    [&](std::uint64_t first, std::span<std::byte> piece) {
                      read(first, piece);
                      visit(first, piece);
                    });
}

void check_savable(const fs::path& path, const Form& form) {
  const std::string extension = extension_of(path);
  const Shape& shape = form.shape();
  const bool grey = shape.size() == 2 && extension != ".ppm";
  const bool colour = shape.size() == 3 && shape[2] == 3 && extension != ".pgm";
  if (is_image(extension) && ((form.type() != CLSEL_UINT8 && form.type() != CLSEL_UINT16) || (!grey && !colour))) {
    refuse(
        "cannot write {}: an image is uint8 or uint16, shaped [height, width] for grey or [height, width, 3] for "
        "colour; "
        "use .npy for anything else",
        path.string());
  }
  check_writable(path, extension == ".png" ? 0 : form.size_bytes());
}

void save(const fs::path& path, const Array& array) {
  check_savable(path, array);
  write_whole(path, [&, extension = extension_of(path)](std::FILE* file) {
    if (extension == ".npy") write_npy_header(file, array);
    if (extension == ".png") return write_png(file, array);
    if (is_image(extension)) return write_pnm(file, array);
    std::fwrite(array.bytes().data(), 1, array.bytes().size(), file);
  });
}

void save(const fs::path& path, const Form& form, const PieceVisitor& fill) {
  const std::string extension = extension_of(path);
  if (is_image(extension)) {
    const Array image(form);
    fill(0, image.bytes());
    return save(path, image);
  }
  check_savable(path, form);
  write_whole(path, [&](std::FILE* file) {
    if (extension == ".npy") write_npy_header(file, form);
    for_each_piece_of(form.size_bytes(), piece_bytes, [&](std::uint64_t first, std::span<std::byte> piece) {
      fill(first, piece);
      std::fwrite(piece.data(), 1, piece.size(), file);
    });
  });
}

}  // namespace files
