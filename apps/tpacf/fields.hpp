#pragma once

// The pieces of one line of a table.

#include <optional>
#include <string>
#include <vector>

namespace tpacf {

using Fields = std::vector<std::string>;

/// What may separate fields, by precedence. A space stands for any run of blanks.
constexpr std::string_view separators = "\t;|, ";

/// The first separator that divides a row. Commas between digits are decimal ones if blanks divide it better.
char separator_of(std::string_view row);

/// Without quotes and surrounding blanks, and without empty fields at the end.
Fields split_fields(std::string_view line, char separator);

/// The runs of letters and digits, in lower case.
Fields words_in(std::string_view text);

/// Finite, with a decimal point or comma, and an exponent in C's or Fortran's style.
std::optional<double> parse_number(std::string text);

struct Angle {
  double value = 0;
  bool sexagesimal = false;
  bool in_degrees = false;  ///< The text says so.
  bool in_hours = false;
};

/// A number, or up to three as in "-00:30:12.5", "12h30m00s" and "12 30 00".
std::optional<Angle> parse_angle(std::string text);

}  // namespace tpacf
