#include <doctest/doctest.h>

#include "md/reference.hpp"

TEST_CASE("the reference accepts the forces of a pair, and no others") {
  const std::vector<md::Vector> positions{{0, 0, 0}, {1, 0, 0}, {9, 9, 9}};
  md::Forces forces{{{-24, 0, 0}, {24, 0, 0}, {0, 0, 0}}};
  CHECK(md::force_error(positions, 2.5, forces) == 0);
  forces.on_atoms[1][0] = 24.01;
  CHECK(md::force_error(positions, 2.5, forces) > 1);
}
