#include <cctype>

#include "files/formats.hpp"

namespace files {
namespace {

// The next character, with a comment standing for the line end that closes it.
int next_character(std::FILE* file) {
  int c = std::getc(file);
  if (c != '#') return c;
  while (c != '\n' && c != '\r' && c != EOF) c = std::getc(file);
  return c;
}

// Also takes the one blank that ends the number.
std::uint64_t read_number(std::FILE* file, std::string_view what) {
  int c = next_character(file);
  while (std::isspace(c) != 0) c = next_character(file);
  if (c == EOF) refuse("it is cut off before {}", what);
  std::uint64_t number = 0;
  for (; c != EOF && std::isspace(c) == 0; c = next_character(file)) {
    if (std::isdigit(c) == 0 || number > std::uint64_t{1} << 40) refuse("{} is not a valid number", what);
    number = 10 * number + static_cast<std::uint64_t>(c - '0');
  }
  return number;
}

template <class T>
Array read_samples(std::FILE* file, std::uint64_t size, const Shape& shape, bool plain, std::uint64_t maximum) {
  constexpr clsel_type type = sizeof(T) == 1 ? CLSEL_UINT8 : CLSEL_UINT16;
  const auto checked = [&](std::uint64_t value) {
    if (value > maximum) refuse("a pixel is {}, above the header's maximum of {}", value, maximum);
    return static_cast<T>(value);
  };
  if (plain && count_of(shape) > size / 2) refuse("it is cut off: it is too short for {} samples", count_of(shape));
  if (!plain) require_elements(file, size, type, shape);
  Array image(type, shape);
  if (!plain) read_exactly(file, image.bytes());
  if (!plain) swap_bytes(image.bytes(), sizeof(T));
  for (T& sample : image.as<T>()) sample = checked(plain ? read_number(file, "a pixel") : sample);
  return image;
}

}  // namespace

Array read_pnm(std::FILE* file, std::uint64_t size) {
  std::getc(file);
  const int kind = std::getc(file);
  const bool plain = kind <= '3';
  const std::uint64_t width = read_number(file, "the width");
  Shape shape{read_number(file, "the height"), width};
  if (kind == '3' || kind == '6') shape.push_back(3);
  const std::uint64_t maximum = read_number(file, "the maximum value");
  if (maximum == 0 || maximum > 65535) refuse("its maximum value is {}, not 1 to 65535", maximum);

  // The format has one blank after the header, but Windows programs write CR LF. The size tells which it is.
  const long end = std::ftell(file);
  if (!plain && size - static_cast<std::uint64_t>(end) == count_of(shape) * (maximum > 255 ? 2 : 1) + 1) {
    std::fseek(file, end - 1, SEEK_SET);
    const int first = std::getc(file);
    if (first != '\r' || std::getc(file) != '\n') std::fseek(file, end, SEEK_SET);
  }
  return maximum > 255 ? read_samples<std::uint16_t>(file, size, shape, plain, maximum)
                       : read_samples<std::uint8_t>(file, size, shape, plain, maximum);
}

void write_pnm(std::FILE* file, const Array& array) {
  const Shape& shape = array.shape();
  const std::size_t sample_size = size_of(array.type());
  std::fputs(
      fmt::format("P{}\n{} {}\n{}\n", shape.size() == 2 ? 5 : 6, shape[1], shape[0], sample_size == 1 ? 255 : 65535)
          .c_str(),
      file);
  std::vector<std::byte> row(array.bytes().size() / shape[0]);
  for (std::uint64_t y = 0; y < shape[0]; ++y) {
    std::copy_n(array.bytes().subspan(y * row.size()).data(), row.size(), row.data());
    swap_bytes(row, sample_size);
    std::fwrite(row.data(), 1, row.size(), file);
  }
}

}  // namespace files
