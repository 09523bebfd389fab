#include <png.h>

#include "files/formats.hpp"

namespace files {
namespace {

// Deflate cannot shrink data by more than 1,032 to 1, which exposes a header that lies about its size.
constexpr std::uint64_t best_compression = 1032;

// libpng expects this not to return. Its frames are plain C and hold nothing that needs releasing.
[[noreturn]] void on_error(png_structp, png_const_charp message) {
  refuse("{}", std::string_view(message) == "Read Error" ? "it is cut off" : fmt::format("libpng says: {}", message));
}
void on_warning(png_structp, png_const_charp) {}

struct Reader {
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, on_error, on_warning);
  png_infop info = png_create_info_struct(png);
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }
};

struct Writer {
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, on_error, on_warning);
  png_infop info = png_create_info_struct(png);
  ~Writer() { png_destroy_write_struct(&png, &info); }
};

std::vector<png_bytep> rows_of(const Array& image) {
  std::vector<png_bytep> rows(image.shape()[0]);
  for (std::size_t y = 0; y < rows.size(); ++y)
    rows[y] = image.as<png_byte>().data() + y * (image.bytes().size() / rows.size());
  return rows;
}

bool has_grey_palette(const Reader& reader) {
  png_colorp palette = nullptr;
  int count = 0;
  png_get_PLTE(reader.png, reader.info, &palette, &count);
  return png_get_color_type(reader.png, reader.info) == PNG_COLOR_TYPE_PALETTE &&
         std::all_of(palette, palette + count, [](png_color c) { return c.red == c.green && c.red == c.blue; });
}

Array first_channel(const Array& colour) {
  Array grey(CLSEL_UINT8, {colour.shape()[0], colour.shape()[1]});
  for (std::uint64_t i = 0; i < grey.count(); ++i) grey.as<png_byte>()[i] = colour.as<png_byte>()[3 * i];
  return grey;
}

}  // namespace

Array read_png(std::FILE* file, std::uint64_t size) {
  const Reader reader;
  png_structp png = reader.png;
  png_init_io(png, file);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  png_read_info(png, reader.info);
  Shape shape{png_get_image_height(png, reader.info), png_get_image_width(png, reader.info)};
  if (png_get_rowbytes(png, reader.info) > best_compression * size / shape[0]) {
    refuse("it is cut off: it is too short for {} by {} pixels", shape[1], shape[0]);
  }
  const bool grey_palette = has_grey_palette(reader);
  png_set_expand(png);
  png_set_strip_alpha(png);
  png_set_swap(png);
  png_set_interlace_handling(png);
  png_read_update_info(png, reader.info);
  if (png_get_channels(png, reader.info) == 3) shape.push_back(3);
  const Array image(png_get_bit_depth(png, reader.info) == 16 ? CLSEL_UINT16 : CLSEL_UINT8, shape);
  png_read_image(png, rows_of(image).data());
  png_read_end(png, nullptr);
  return grey_palette ? first_channel(image) : image;
}

void write_png(std::FILE* file, const Array& array) {
  const Writer writer;
  const Shape& shape = array.shape();
  // A short write leaves the file's error flag set, which the caller reports with its cause.
  const auto write = [](png_structp png, png_bytep data, std::size_t bytes) {
    std::fwrite(data, 1, bytes, static_cast<std::FILE*>(png_get_io_ptr(png)));
  };
  png_set_write_fn(writer.png, file, write, nullptr);
  png_set_user_limits(writer.png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  png_set_IHDR(writer.png, writer.info, static_cast<png_uint_32>(shape[1]), static_cast<png_uint_32>(shape[0]),
               array.type() == CLSEL_UINT16 ? 16 : 8, shape.size() == 2 ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_RGB,
               PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  // Snapshots are written beside the computation, so speed counts for more than size.
  png_set_compression_level(writer.png, 1);
  png_set_filter(writer.png, PNG_FILTER_TYPE_BASE, PNG_FILTER_UP);
  png_write_info(writer.png, writer.info);
  png_set_swap(writer.png);
  png_write_image(writer.png, rows_of(array).data());
  png_write_end(writer.png, nullptr);
}

}  // namespace files
