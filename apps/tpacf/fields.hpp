#pragma once

// The pieces of one line of a table.

#include <optional>
#include <string>
#include <vector>

namespace tpacf {

using Fields = std::vector<std::string>;

/// The first of tab, semicolon, bar and comma that stands outside quotes, else a space for any run of blanks.
char separator_of(std::string_view line);

/// Without quotes and surrounding blanks, and without empty fields at the end.
Fields split_fields(std::string_view line, char separator);

/// Only the letters and digits, in lower case.
std::string plain_word(std::string_view text);

/// Finite, with an exponent in C's or Fortran's style.
std::optional<double> parse_number(std::string text, bool decimal_comma);

struct Angle {
  double value = 0;
  bool sexagesimal = false;
  bool in_degrees = false;  ///< The text says so.
};

/// A number, or up to three as in "-00:30:12.5", "12h30m00s" and "12 30 00".
std::optional<Angle> parse_angle(std::string text, bool decimal_comma);

}  // namespace tpacf
