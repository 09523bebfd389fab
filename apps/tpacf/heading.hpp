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
  bool units_override = false;  ///< Else they only stand in where the file names none.
};

/// Shows the line.
[[noreturn]] void refuse_line(const std::string& file, const Line& line, std::string_view cause);

/// A line of dashes or the like, or a database's count of rows.
bool is_decoration(std::string_view text);

/// The position of the first row among a file's first lines, or their number if they have none.
std::size_t find_first_row(std::span<const Line> lines, const Wishes& wishes);

struct Layout {
  /// The fields of a row. An angle in parts is joined in the place of its first.
  Fields split(std::string_view row) const;

  std::vector<std::size_t> bars;  ///< Where an IPAC table's columns meet, if the rows keep to that.
  bool in_parts = false;          ///< Hours or degrees, minutes and seconds have a column each.
  char separator = ' ';
  std::size_t width = 0;
  std::array<std::size_t, 2> columns{0, 1};  ///< Of right ascension and declination.
  std::array<double, 2> units{};             ///< In radians; 0 if the file names none.
  std::optional<double> announced_rows;
};

/// Refuses a heading that can be understood in more than one way, or in none.
Layout read_heading(std::span<const Line> heading, const Line& first_row, const Wishes& wishes);

}  // namespace tpacf
