#include <array>
#include <charconv>

#include "files/formats.hpp"

namespace files {
namespace {

// In the order of clsel_type.
constexpr std::array<std::string_view, 12> type_codes{"b1", "i1", "u1", "i2", "u2", "i4",
                                                      "u4", "i8", "u8", "f2", "f4", "f8"};
constexpr std::uint32_t most_header_bytes = 1 << 20;
constexpr std::size_t most_dimensions = 64;

// The header is a Python dictionary with three keys. This returns the text from a key's value on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t start = header.find_first_not_of(" \t\n", header.find(':', header.find(key)) + 1);
  if (header.find(key) == std::string_view::npos || start == 0 || start == std::string_view::npos) {
    refuse("its header has no '{}'", key);
  }
  return header.substr(start);
}

Shape parse_shape(std::string_view text) {
  if (!text.starts_with('(') || text.find(')') == std::string_view::npos) refuse("its header has no valid shape");
  text = text.substr(1, text.find(')') - 1);
  Shape shape;
  // Python 2 wrote long integers with an L.
  for (std::size_t i = 0; (i = text.find_first_not_of(" ,L", i)) != std::string_view::npos;) {
    const auto [end, error] = std::from_chars(&text[i], text.data() + text.size(), shape.emplace_back());
    if (error != std::errc{} || shape.size() > most_dimensions) refuse("its header has no valid shape");
    i = static_cast<std::size_t>(end - text.data());
  }
  return shape;
}

}  // namespace

Stored read_npy_header(std::FILE* file, std::uint64_t size) {
  const auto read = [&](void* into, std::size_t bytes) {
    if (std::fread(into, 1, bytes, file) != bytes) refuse("it is cut off within its header");
  };
  std::array<unsigned char, 8> lead{};
  read(lead.data(), lead.size());
  if (lead[6] < 1 || lead[6] > 3) refuse("it has .npy version {}, and only 1 to 3 are known", lead[6]);
  std::uint32_t header_bytes = 0;
  read(&header_bytes, lead[6] == 1 ? 2 : 4);
  if (header_bytes > most_header_bytes) refuse("its header is over 1 MiB");
  std::string header(header_bytes, '\0');
  read(header.data(), header.size());

  std::string_view code = value_of(header, "descr");
  if (code.starts_with('[')) refuse("it holds records; save each field as an array of its own");
  code = code.substr(1, code.find(code.front(), 1) - 1);
  const bool big_endian = code.starts_with('>');
  const auto* found = std::ranges::find(type_codes, code.substr(code.find_first_of("<>|=") == 0 ? 1 : 0));
  if (found == type_codes.end())
    refuse("its type '{:.20}' is not an integer or a floating-point type of up to 64 bits", code);
  const clsel_type type =
      found == type_codes.begin() ? CLSEL_UINT8 : static_cast<clsel_type>(found - type_codes.begin());

  const Shape shape = parse_shape(value_of(header, "shape"));
  const bool fortran = value_of(header, "fortran_order").starts_with("True") && shape.size() > 1;
  require_elements(file, size, type, shape);
  return {{type, shape}, static_cast<std::uint64_t>(std::ftell(file)), fortran, big_endian};
}

void write_npy_header(std::FILE* file, const Form& form) {
  std::string shape;
  for (const std::uint64_t extent : form.shape()) shape += fmt::format("{}, ", extent);
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                   size_of(form.type()) == 1 ? '|' : '<', type_codes.at(form.type()), shape);
  header.append(63 - (header.size() + 10) % 64, ' ').push_back('\n');
  const auto header_bytes = static_cast<std::uint16_t>(header.size());
  std::fwrite("\x93NUMPY\x01\x00", 1, 8, file);
  std::fwrite(&header_bytes, 2, 1, file);
  std::fwrite(header.data(), 1, header.size(), file);
}

}  // namespace files
