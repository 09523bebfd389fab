// What a file is, by its first bytes and its name.

#include <algorithm>
#include <array>

#include "files/formats.hpp"

namespace files {
namespace {

using namespace std::string_view_literals;

struct Foreign {
  std::string_view name;
  std::vector<std::string_view> beginnings;  // Long enough that raw data is unlikely to have one.
  std::vector<std::string_view> extensions;
};

// Lines of numbers, with few other characters.
bool is_text_table(std::string_view head) {
  const auto is_text = [](unsigned char c) { return std::isprint(c) != 0 || std::isspace(c) != 0; };
  const auto is_digit = [](unsigned char c) { return std::isdigit(c) != 0; };
  const auto is_numeric = [&](char c) { return is_digit(c) || "+-.eE,; \t\r\n"sv.find(c) != std::string_view::npos; };
  if (head.starts_with("\xEF\xBB\xBF")) head.remove_prefix(3);
  return head.size() >= 8 && std::ranges::all_of(head, is_text) &&
         head.find_first_of(",; \t\n") != std::string_view::npos &&
         4 * std::ranges::count_if(head, is_digit) > std::ssize(head) &&
         10 * std::ranges::count_if(head, is_numeric) > 9 * std::ssize(head);
}

}  // namespace

bool is_pnm(std::string_view head) {
  return head.size() > 3 && head[0] == 'P' && "2356"sv.find(head[1]) != std::string_view::npos &&
         (std::isspace(static_cast<unsigned char>(head[2])) != 0 || head[2] == '#') &&
         "#0123456789"sv.find(head[std::min(head.find_first_not_of(" \t\r\n", 2), head.size() - 1)]) !=
             std::string_view::npos;
}

std::string_view foreign_format(std::string_view head, std::string_view extension) {
  static const std::vector<Foreign> formats{
      {"a .npz or zip archive", {"PK\3\4", "PK\5\6"}, {".npz", ".zip", ".xlsx", ".ods", ".pt"}},
      {"compressed",
       {"\x1f\x8b\x08", "BZh91AY&SY", "\3757zXZ", "\x28\xb5\x2f\xfd", "\x04\x22\x4d\x18", "7z\xbc\xaf\x27\x1c"},
       {".gz", ".bz2", ".xz", ".zst", ".lz4", ".7z", ".tar"}},
      {"a TIFF image", {"II*\0"sv, "MM\0*"sv, "II+\0\x08\0"sv}, {".tif", ".tiff"}},
      {"a JPEG image",
       {"\xff\xd8\xff\xe0", "\xff\xd8\xff\xe1", "\xff\xd8\xff\xdb", "\xff\xd8\xff\xee"},
       {".jpg", ".jpeg"}},
      {"an image of another kind",
       {"GIF87a", "GIF89a", "\x76\x2f\x31\x01", "P1\n", "P4\n", "P7\n", "PF\n", "Pf\n"},
       {".gif", ".bmp", ".webp", ".exr", ".pbm", ".pam", ".pfm"}},
      {"a RIFF file, such as WAV or WebP", {"RIFF"}, {".wav"}},
      {"an HDF5, NetCDF or MATLAB file",
       {"\x89HDF\r\n", "CDF\1", "CDF\2", "CDF\5", "MATLAB "},
       {".h5", ".hdf5", ".nc", ".mat"}},
      {"a FITS file", {"SIMPLE  ="}, {".fits"}},
      {"a Matrix Market file", {"%%MatrixMarket"}, {".mtx"}},
      {"a Parquet or Arrow table", {"PAR1", "ARROW1"}, {".parquet", ".arrow", ".feather"}},
      {"a pickle", {"\x80\x04\x95", "\x80\x05\x95"}, {".pkl", ".pickle"}},
      {"a PDF file", {"%PDF-"}, {".pdf"}},
      {"a table in text", {}, {".csv", ".tsv", ".json"}}};
  for (const Foreign& format : formats) {
    const auto begins = [&](std::string_view beginning) { return head.starts_with(beginning); };
    if (std::ranges::any_of(format.beginnings, begins) || std::ranges::count(format.extensions, extension) > 0)
      return format.name;
  }
  // A bitmap's mark is too short to go by alone. Four zeros and the size of one of its headers follow.
  if (head.size() > 18 && head.starts_with("BM") && head.substr(6, 4) == "\0\0\0\0"sv &&
      head.substr(15, 3) == "\0\0\0"sv)
    return "an image of another kind";
  return is_text_table(head) ? "a table in text" : "";
}

}  // namespace files
