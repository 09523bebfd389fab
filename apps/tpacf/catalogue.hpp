#pragma once

#include <istream>
#include <string>
#include <vector>

namespace tpacf {

/// In radians.
struct Direction {
  double right_ascension = 0;
  double declination = 0;
};

struct CatalogueFormat {
  std::string columns;  ///< Two names, or numbers from 1, with a comma between. Empty lets the header decide.
  std::string units;    ///< As in "deg" or "hours". Empty means what the header says, or degrees.
  bool borrowed =
      false;  ///< They were given for another file, so this one's own units go first, and columns it lacks are ignored.
};

/// Reads a table as docs/applications.md describes it. Refuses what is broken or ambiguous, naming the line.
std::vector<Direction> read_catalogue(std::istream& text, const std::string& name, const CatalogueFormat& format);

}  // namespace tpacf
