#pragma once

// What the title of a catalogue's column says.

#include <numbers>

#include "tpacf/fields.hpp"

namespace tpacf {

constexpr double degree = std::numbers::pi / 180;
constexpr double hour = 15 * degree;

struct Unit {
  double radians = 0;   ///< 0 if the text names none.
  std::string unknown;  ///< A word that is neither a unit nor a frame, an epoch or a type.
};

/// Of a text such as "decimal hours", "J2000, deg" or "h:m:s".
Unit unit_in(std::string_view text);

struct Title {
  std::string name;  ///< In lower case, without its frame and unit: "ra" for "RA_ICRS (deg)".
  std::string full;  ///< All its letters and digits.
  std::string bare;  ///< Those before any bracket.
  Unit unit;
};

Title read_title(std::string_view text);

/// With blanks between them, what stands in brackets belongs to the title before it.
Fields split_titles(std::string_view line, char separator);

/// Axis 0 is right ascension, and 1 declination. The usual names are 2, those that may also mean something else 1, and
/// all others 0.
int likelihood(std::string_view name, std::size_t axis);

}  // namespace tpacf
