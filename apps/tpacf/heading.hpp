#pragma once

// From the lines above a catalogue's first row to how its rows are read.

#include <array>
#include <span>

#include "tpacf/titles.hpp"

namespace tpacf {

struct Line {
  std::size_t number = 0;
  std::string text;  ///< Of a comment, without its mark.
  bool is_comment = false;
};

/// What the user has said of a file.
struct Wishes {
  std::string file;  ///< For messages.
  Fields columns;    ///< Two titles or numbers, or none.
  bool has_units = false;
};

/// Shows the line.
[[noreturn]] void refuse_line(const std::string& file, const Line& line, std::string_view cause);

/// The position of the first row among a file's first lines, or their number if they have none.
std::size_t find_first_row(std::span<const Line> lines, const Wishes& wishes);

struct Layout {
  char separator = ' ';
  std::size_t width = 0;
  std::array<std::size_t, 2> columns{0, 1};  ///< Of right ascension and declination.
  std::array<double, 2> units{};             ///< In radians; 0 if the file names none.
  std::optional<double> announced_rows;
};

/// Refuses a heading that can be understood in more than one way, or in none.
Layout read_heading(std::span<const Line> heading, const Line& first_row, const Wishes& wishes);

}  // namespace tpacf
