#include "analysis/tiles.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace clsel::analysis {
namespace {

// Rows with less between them than a few cache lines move faster with their gaps.
constexpr Wide least_pitch = 128;
constexpr std::size_t most_tiles = 16;
constexpr Wide farthest = Wide{1} << 50;

// A site's bytes as rows and columns. Ranges include their ends, and count from the work-groups with id 0.
struct Tile {
  bool writes = false;
  ByteRange bounds;
  std::array<Wide, 2> down{};   // Rows for each id along an axis.
  std::array<Wide, 2> along{};  // Bytes within a row.
  Range rows;
  Range columns;
  Range all_columns;  // Of any work-group.

  bool moves_like(const Tile& other) const { return down == other.down && along == other.along; }
};

Range joined(Range a, Range b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }
Wide length(Range range) { return range.high - range.low + 1; }
Wide nearest_quotient(Wide value, Wide divisor) { return floor_divide(value + divisor / 2, divisor); }

// Any way to write the offset as pitch * row + column is right. This one keeps the columns few.
std::optional<Tile> tile_of(const Placed& placed, Wide pitch, std::span<const AtomId> axes, Space& space) {
  const Site& site = placed.site;
  Sum row;
  for (const Term& term : site.offset.terms) row = row + Sum::of(term.atom) * nearest_quotient(term.factor, pitch);
  Sum column = site.offset - row * pitch;
  Range all = space.bounds(column, site.facts);
  if (length(all) > 2 * pitch) return std::nullopt;
  const Wide whole_rows = floor_divide((all.low + all.high) / 2, pitch);
  row = row + whole_rows;
  column = column - whole_rows * pitch;

  Tile tile{site.writes, flat(placed, site.facts, space).bounds};
  tile.all_columns = {all.low - whole_rows * pitch, all.high - whole_rows * pitch + site.size - 1};
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const double down = space.slope(row, axes[i]);
    const double along = space.slope(column, axes[i]);
    const Wide most_rows = farthest / pitch;
    if (std::abs(down) < static_cast<double>(most_rows)) tile.down[i] = std::llround(down);
    if (tile.down[i] == 0 && std::abs(along) + 1 < static_cast<double>(pitch)) tile.along[i] = std::llround(along);
    row = row - Sum::of(axes[i]) * tile.down[i];
    column = column - Sum::of(axes[i]) * tile.along[i];
  }
  tile.rows = space.bounds(row, site.facts);
  tile.columns = space.bounds(column, site.facts);
  tile.columns.high += site.size - 1;
  const Range most{-farthest / pitch, farthest / pitch};
  return most.contains(tile.rows) && most.contains(tile.columns) ? std::optional(tile) : std::nullopt;
}

Tile united(Tile a, const Tile& b) {
  return {a.writes || b.writes,
          hull(a.bounds, b.bounds),
          a.down,
          a.along,
          joined(a.rows, b.rows),
          joined(a.columns, b.columns),
          joined(a.all_columns, b.all_columns)};
}

// Whether two tiles may share a byte in any work-groups.
bool meet(const Tile& a, const Tile& b, Wide pitch) {
  const bool in_other_columns = length(joined(a.all_columns, b.all_columns)) <= pitch &&
                                (a.all_columns.high < b.all_columns.low || b.all_columns.high < a.all_columns.low);
  return !intersect(a.bounds, b.bounds).empty() && !in_other_columns;
}

// Whether work-groups with different ids along the axes keep apart.
bool stays_apart(const Tile& tile, Wide pitch, std::size_t axes) {
  const auto down = [&](std::size_t i) { return tile.down[i] != 0 && length(tile.rows) <= magnitude(tile.down[i]); };
  const auto along = [&](std::size_t i) {
    return tile.along[i] != 0 && length(tile.columns) <= magnitude(tile.along[i]);
  };
  if (axes == 0) return true;
  return length(tile.all_columns) <= pitch &&
         (axes == 1 ? down(0) || along(0) : (down(0) && along(1)) || (along(0) && down(1)));
}

bool near(const Tile& a, const Tile& b) {
  const Tile both = united(a, b);
  return length(both.rows) * length(both.columns) <=
         length(a.rows) * length(a.columns) + length(b.rows) * length(b.columns);
}

Cover cover_of(const Tile& tile, Wide pitch) {
  return {tile.writes,
          tile.bounds,
          tile.rows.low * pitch + tile.columns.low,
          tile.down[0] * pitch + tile.along[0],
          length(tile.columns),
          pitch,
          length(tile.rows),
          tile.down[1] * pitch + tile.along[1],
          tile.all_columns.low - tile.columns.low,
          tile.all_columns.high + 1 - tile.columns.low};
}

std::optional<std::vector<Cover>> with_pitch(const std::vector<Placed>& sites, Wide pitch, std::span<const AtomId> axes,
                                             Space& space) {
  std::vector<Tile> tiles;
  for (const Placed& placed : sites) {
    std::optional<Tile> tile = tile_of(placed, pitch, axes, space);
    if (!tile || (axes.size() < 2 && 5 * length(tile->columns) > 4 * pitch)) return std::nullopt;
    if (tile->bounds.empty()) continue;
    for (auto other = tiles.begin(); other != tiles.end();) {
      const bool must = (tile->writes || other->writes) && meet(*tile, *other, pitch);
      if (must && !tile->moves_like(*other)) return std::nullopt;
      const bool joins = must || (!tile->writes && !other->writes && tile->moves_like(*other) && near(*tile, *other));
      if (joins) tile = united(*tile, *other);
      other = joins ? (tiles.erase(other), tiles.begin()) : std::next(other);
    }
    tiles.push_back(*tile);
    if (tiles.size() > most_tiles) return std::nullopt;
  }
  std::vector<Cover> covers;
  for (const Tile& tile : tiles) {
    if (tile.writes && !stays_apart(tile, pitch, axes.size())) return std::nullopt;
    covers.push_back(cover_of(tile, pitch));
  }
  return covers;
}

}  // namespace

std::optional<std::vector<Cover>> cover_tiles(const std::vector<Placed>& sites, std::span<const AtomId> axes,
                                              Space& space) {
  std::set<Wide> pitches;
  for (const Placed& placed : sites) {
    for (const Term& term : placed.site.offset.terms) {
      const Wide factor = magnitude(term.factor);
      if ((factor >= least_pitch || axes.size() == 2) && factor > placed.site.size && factor < placed.limits.end)
        pitches.insert(factor);
    }
  }
  // A vector is a matrix of one row.
  if (axes.size() == 2 && !sites.empty()) pitches.insert(4 * Wide{sites.front().limits.end});
  // A grid-stride loop fits the pitch of its work-groups too, but then each of them seems to touch nearly all.
  const auto is_loose = [](const Cover& cover) {
    return cover.stride != 0 && cover.bounds.size() / 2 < cover.rows * cover.span;
  };
  std::optional<std::vector<Cover>> first;
  for (const Wide pitch : pitches) {
    auto covers = with_pitch(sites, pitch, axes, space);
    if (covers && std::ranges::none_of(*covers, is_loose)) return covers;
    if (!first) first = std::move(covers);
  }
  return first;
}

}  // namespace clsel::analysis
