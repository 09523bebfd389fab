#include "analysis/infer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <stdexcept>

#include "analysis/launches.hpp"
#include "analysis/overwrites.hpp"
#include "analysis/sharing.hpp"
#include "analysis/tables.hpp"
#include "analysis/tiles.hpp"
#include "model/kernel.hpp"

namespace clsel {
namespace {

using analysis::Cover;
using analysis::Placed;

// Fewer layers share out badly.
constexpr std::uint64_t ample_layers = 16;
// What one more transfer costs, in bytes.
constexpr double piece_bytes = 64 << 10;
// The same for one more row of a strided one.
constexpr double row_bytes = 32;
// Rows are also tracked one by one at every launch, while slices stay where they are. So against a slice with whole
// rows, a row counts for up to this much more.
constexpr double most_tracked_row_bytes = 4096;
// A site with no more bytes than this gains nothing from being a tile.
constexpr std::uint64_t narrow_bytes = 4096;
// A cut along two dimensions has more neighbours, and suits later launches less, so it must cost at most this part.
constexpr double most_crossed_share = 0.6;

// A byte of a private copy is copied and compared for each chunk, where another may stay in place.
constexpr double private_byte_ratio = 8;

using Pieces = std::vector<Inferred::Piece>;

std::shared_ptr<const Launch::Findings> kept_whole(std::vector<Reason> obstacles) {
  return std::make_shared<const Launch::Findings>(Launch::Findings{std::move(obstacles)});
}

void add_new(std::vector<Reason>& reasons, const std::vector<Reason>& more) {
  for (const Reason& reason : more) {
    if (std::ranges::count(reasons, reason) == 0) reasons.push_back(reason);
  }
}

bool writes_strided(const Pieces& pieces) {
  return std::ranges::any_of(pieces, [](const Inferred::Piece& piece) {
    return piece.access != Access::read && piece.band.rows > 1 && std::abs(piece.band.stride) < piece.band.pitch;
  });
}

class Inference {
 public:
  // Unless it is `exact`, no address is worked out.
  Inference(const KernelOutline& outline, const Launch& launch, std::uint64_t parts, const analysis::Tables& tables,
            bool exact)
      : outline_(outline),
        launch_(launch),
        parts_(parts),
        tables_(tables),
        evaluator_(outline, launch, tables, space_) {
    result_ = {.positions = open_positions(launch), .split = launch.range.split};
    for (const std::size_t position : result_.positions) sites_[first_alias(launch, position)];
    for (analysis::Site& site : exact ? evaluator_.sites() : evaluator_.vague_sites()) {
      const std::uint32_t parameter = site.touch->parameter;
      if (std::ranges::count(result_.positions, parameter) == 0) continue;
      const BufferArgument& argument = *buffer_at(launch, parameter);
      site.offset = site.offset + argument.bounds.begin;
      std::vector<Placed>& sites = sites_[first_alias(launch, parameter)];
      sites.push_back({std::move(site), intersect(argument.bounds, argument.buffer.whole())});
    }
  }

  Inferred finish() && {
    choose_split();
    // Private copies gain nothing on one device.
    if (result_.pieces.empty() && parts_ > 1) {
      may_share_ = true;
      found_ = {};
      choose_split();
    }
    if (!result_.pieces.empty()) found_.obstacles.clear();
    result_.wanted_tables = wanted_tables_;
    found_.draws_tickets = draws_tickets(outline_);
    result_.findings = std::make_shared<const Launch::Findings>(std::move(found_));
    if (!result_.pieces.empty()) {
      analysis::find_overwrites(outline_, launch_, result_);
      return std::move(result_);
    }
    for (const auto& [position, sites] : sites_) {
      add(position, cover_in_one_piece(sites), result_.pieces);
    }
    return std::move(result_);
  }

 private:
  // Sites that keep to a few bytes need not fit the tiles of the others.
  std::vector<Cover> cover_in_one_piece(const std::vector<Placed>& sites) {
    if (parts_ < 2) return cover_whole(sites, space_);
    std::vector<Placed> wide;
    std::vector<Placed> narrow;
    for (const Placed& placed : sites)
      (flat(placed, placed.site.facts, space_).bounds.size() > narrow_bytes ? wide : narrow).push_back(placed);
    std::optional<std::vector<Cover>> covers = cover_tiles(sites, {}, space_);
    if (covers || narrow.empty() || !(covers = cover_tiles(wide, {}, space_)))
      return covers ? *covers : cover_whole(sites, space_);
    std::ranges::copy(cover_whole(narrow, space_), std::back_inserter(*covers));
    return *covers;
  }

  static Inferred::Piece piece_of(std::size_t position, const Cover& cover) {
    const auto narrow = [](auto... numbers) { return Band{static_cast<std::int64_t>(numbers)...}; };
    const Band band = narrow(cover.origin, cover.stride, cover.span, cover.pitch, cover.rows, cover.cross_stride,
                             cover.left, cover.right);
    // A store may be skipped, so the earlier contents are needed until `find_overwrites` has shown otherwise.
    return {position, cover.writes ? Access::update : Access::read, cover.bounds,
            cover.stride != 0 || cover.pitch != 0 ? band : Band{}};
  }

  // Even a buffer that is never touched must be somewhere.
  static void add(std::size_t position, const std::vector<Cover>& covers, Pieces& pieces) {
    if (covers.empty()) pieces.push_back({position});
    for (const Cover& cover : covers) pieces.push_back(piece_of(position, cover));
  }

  analysis::AtomId axis(std::uint32_t dimension) const { return evaluator_.group(dimension).terms.at(0).atom; }

  // What a part in the middle of the launch costs to move.
  double part_bytes(const Pieces& pieces, const NdRange& range, std::uint64_t parts, double tracking = 0) const {
    const std::uint64_t count = std::max<std::uint64_t>(range.layers() / parts, 1);
    const Chunk chunk{(range.layers() - count) / 2 / count * count, count};
    double bytes = 0;
    for (const Inferred::Piece& piece : pieces) {
      BufferArgument argument = *buffer_at(launch_, piece.position);
      std::tie(argument.access, argument.bounds, argument.band) = std::tuple(Access::read, piece.bounds, piece.band);
      argument.by_layer = piece.by_layer;
      const Region region = footprint(argument, range, chunk).needs;
      const double ratio = piece.access > Access::update ? private_byte_ratio : 1;
      for (const StridedBox& box : region.boxes()) {
        const auto width = static_cast<double>(box.width);
        bytes += ratio * static_cast<double>(box.rows) * (width + row_bytes + std::min(2 * width, tracking));
      }
    }
    return bytes;
  }

  std::optional<Pieces> cut(const NdRange& range) {
    std::vector<analysis::AtomId> axes{axis(range.split)};
    if (range.strips > 1) axes.push_back(axis(range.cross));
    Pieces pieces;
    analysis::Sharing all;
    for (const auto& [position, sites] : sites_) {
      const bool written = std::ranges::any_of(sites, [](const Placed& placed) { return placed.site.writes; });
      Pieces best;
      for (const auto& covers : {range.strips > 1 && written ? std::nullopt : cover_layers(sites, axes[0], space_),
                                 parts_ > 1 ? cover_tiles(sites, axes, space_) : std::nullopt}) {
        Pieces own;
        if (covers) add(position, *covers, own);
        const bool sliced = std::ranges::all_of(best, [](const Inferred::Piece& piece) { return piece.band.moves(); });
        const auto cost = [&](const auto& some) {
          return part_bytes(some, range, parts_, sliced ? most_tracked_row_bytes : 0) +
                 piece_bytes * static_cast<double>(some.size());
        };
        if (best.empty() || (covers && cost(own) < cost(best))) best = std::move(own);
      }
      const analysis::TableCovers* by_tables = table_covers(position, range, written, best);
      const LayerBounds touched = by_tables != nullptr ? by_tables->both() : LayerBounds{};
      if (by_tables != nullptr && (!written || analysis::keeps_apart(touched))) {
        Pieces own{with_table({position, written ? Access::update : Access::read, launch_bounds(touched)}, touched)};
        if (best.empty() || part_bytes(own, range, parts_) + piece_bytes < part_bytes(best, range, parts_))
          best = std::move(own);
      }
      if (best.empty() && may_share_) {
        best = shared(position, analysis::share(sites, outline_.fences, axes[0], space_), all);
        for (Inferred::Piece& piece : best) {
          if (by_tables != nullptr && !piece.band.moves() &&
              (piece.access == Access::merge || piece.access == Access::read))
            piece = with_table(piece, piece.access == Access::read ? by_tables->reads : by_tables->writes);
        }
      } else if (best.empty()) {
        const Placed& first = *std::ranges::find_if(sites, [](const Placed& placed) { return placed.site.writes; });
        found_.obstacles = {
            analysis::reason_at(*first.site.touch, "work-groups may touch what others write to argument {}", "")};
        return std::nullopt;
      }
      pieces.insert(pieces.end(), best.begin(), best.end());
    }
    if (all.watched.empty()) add_new(all.obstacles, all.doubts);
    if (!all.watched.empty() && outline_.prints)
      all.obstacles.push_back(
          {"it prints, so it cannot be tried on several devices and taken back", "leave out printf"});
    if (found_.obstacles.empty()) found_.obstacles = all.obstacles;
    if (!all.obstacles.empty()) return std::nullopt;
    watch(all.watched);
    return pieces;
  }

  // Null unless the buffer's pieces are poor, and known tables may narrow them.
  const analysis::TableCovers* table_covers(std::size_t position, const NdRange& range, bool written,
                                            const Pieces& pieces) {
    const auto is_poor = [](const Inferred::Piece& piece) {
      return !piece.band.moves() && piece.bounds.size() > piece_bytes;
    };
    if (parts_ < 2 || range.strips > 1 || !(pieces.empty() || std::ranges::any_of(pieces, is_poor))) return nullptr;
    bool any_known = false;
    for (const std::uint32_t table : tables_behind(sites_.at(position), outline_)) {
      if (is_read_only(table)) wanted_tables_.insert(table);
      any_known = any_known || tables_.contains(table);
    }
    if (!any_known) return nullptr;
    const auto [covers, fresh] = table_covers_.try_emplace({position, range.split});
    if (fresh) covers->second = cover_by_tables(sites_.at(position), axis(range.split), written, evaluator_, space_);
    return &covers->second;
  }

  bool is_read_only(std::size_t position) const {
    const auto writes_it = [&](const Touch& touch) {
      return touch.writes() && is_of(touch, launch_, first_alias(launch_, position));
    };
    return buffer_at(launch_, position) != nullptr && std::ranges::none_of(outline_.touches, writes_it);
  }

  static ByteRange launch_bounds(const LayerBounds& bounds) {
    return std::accumulate(bounds.entries.begin(), bounds.entries.end(), ByteRange{}, hull);
  }

  // A table that tells nothing is left out.
  static Inferred::Piece with_table(Inferred::Piece piece, LayerBounds bounds) {
    const std::uint64_t unit = std::max<std::uint64_t>(piece.unit, 1);
    std::uint64_t bytes = 0;
    for (ByteRange& entry : bounds.entries) {
      entry = intersect({(entry.begin + unit - 1) / unit * unit, entry.end / unit * unit}, piece.bounds);
      bytes += entry.size();
    }
    if (piece.access == Access::update || 2 * bytes <= piece.bounds.size() * bounds.entries.size())
      piece.by_layer = std::make_shared<const LayerBounds>(std::move(bounds));
    return piece;
  }

  static Pieces shared(std::size_t position, const analysis::Sharing& own, analysis::Sharing& all) {
    add_new(all.obstacles, own.obstacles);
    add_new(all.doubts, own.doubts);
    all.watched.insert(all.watched.end(), own.watched.begin(), own.watched.end());
    Pieces pieces;
    for (const auto& [cover, access, type, unit] : own.parts) {
      Inferred::Piece& piece = pieces.emplace_back(piece_of(position, cover));
      std::tie(piece.access, piece.type, piece.unit) = std::tuple(access, type, unit);
    }
    if (pieces.empty()) pieces.push_back({position});
    return pieces;
  }

  // The atomics of all cuts that were considered count, which is safe for the one that is taken.
  void watch(const std::vector<const Touch*>& atomics) {
    for (const Touch* touch : atomics) {
      watched_marks_.insert(touch->line % atomic_marks);
      add_new(found_.risks,
              {analysis::reason_at(
                  *touch, "several chunks reach an atomic on argument {} that is no reduction",
                  "leave its result unused, and keep plain accesses and other operations out of that buffer")});
    }
    std::set<std::size_t> harmless;
    for (const Touch& touch : outline_.touches) {
      if (touch.is_atomic() && !watched_marks_.contains(touch.line % atomic_marks))
        harmless.insert(touch.line % atomic_marks);
    }
    found_.harmless_marks.assign(harmless.begin(), harmless.end());
  }

  // Few layers count against a cut as if it moved so much more.
  double cost_of(const Pieces& pieces, const NdRange& range) const {
    const std::uint64_t ample = std::max(ample_layers, 2 * parts_);
    return (part_bytes(pieces, range, std::max<std::uint64_t>(parts_, 2)) +
            piece_bytes * static_cast<double>(pieces.size())) /
           static_cast<double>(std::min(range.layers(), ample));
  }

  // Takes the cut if it costs at most `share` of the best so far.
  void consider(const NdRange& range, const std::optional<Pieces>& pieces, double share) {
    if (!pieces) return;
    const double cost = cost_of(*pieces, range);
    if (!result_.pieces.empty() && cost > share * best_cost_) return;
    best_cost_ = cost;
    result_ = {std::move(result_.positions), *pieces, range.split, range.cross, range.strips};
  }

  void consider_strips(NdRange range) {
    const std::uint64_t layers = range.groups(range.split);
    const bool few = layers < std::max(ample_layers, 2 * parts_);
    // Tiles move less than rows only where some buffer goes to all parts whole.
    const auto shared = [](const Inferred::Piece& piece) {
      return !piece.band.moves() && !piece.by_layer && piece.bounds.size() > piece_bytes;
    };
    if (!few && (parts_ < 4 || std::ranges::none_of(result_.pieces, shared))) return;
    for (std::uint32_t d = 0; d < range.dimensions; ++d) {
      if (d != range.split && (range.strips == 1 || range.groups(d) > range.strips))
        std::tie(range.cross, range.strips) = std::pair(d, range.groups(d));
    }
    if (range.strips < 2) return;
    const std::uint64_t most = range.strips;
    const auto pieces = cut(range);
    // So that equal parts are whole tiles, the strips divide them.
    double share = most_crossed_share;
    for (std::uint64_t strips = 2; strips <= std::min(most, std::max(ample_layers, 2 * parts_)); ++strips) {
      range.strips = strips;
      if (parts_ % strips == 0 || strips % parts_ == 0 || strips == most) consider(range, pieces, share);
      if (result_.strips > 1) share = 0.99;
    }
  }

  // The launch's own dimension stands unless another is clearly better.
  void choose_split() {
    const NdRange& range = launch_.range;
    bool may_choose = launch_.any_split;
    for_each_buffer(launch_, [&](const BufferArgument& argument) { may_choose = may_choose && !argument.sliced(); });
    for (std::uint32_t turn = 0; turn < (may_choose ? range.dimensions : 1); ++turn) {
      NdRange along = range;
      along.split = (range.split + range.dimensions - turn) % range.dimensions;
      const auto pieces = along.layers() > 1 ? cut(along) : std::nullopt;
      // Whole rows move without being packed.
      const bool plainer = pieces && writes_strided(result_.pieces) && !writes_strided(*pieces);
      consider(along, pieces, plainer ? 3 : 0.5);
    }
    if (result_.pieces.empty()) return;
    NdRange chosen = range;
    chosen.split = result_.split;
    if (may_choose && parts_ > 1) consider_strips(chosen);
  }

  const KernelOutline& outline_;
  const Launch& launch_;
  std::uint64_t parts_;
  const analysis::Tables& tables_;
  std::set<std::uint32_t> wanted_tables_;
  bool may_share_ = false;
  double best_cost_ = 0;
  analysis::Space space_;
  analysis::Evaluator evaluator_;
  std::map<std::size_t, std::vector<Placed>> sites_;  // By a buffer's first argument.
  std::map<std::pair<std::size_t, std::uint32_t>, analysis::TableCovers> table_covers_;  // Also by the split.
  Launch::Findings found_;
  std::set<std::size_t> watched_marks_;
  Inferred result_;
};

}  // namespace

Inferred infer(const KernelOutline& outline, const Launch& launch, std::uint64_t parts,
               const analysis::Tables& tables) {
  std::vector<Reason> obstacles = outline.obstacles;
  for (const bool exact : {true, false}) {
    try {
      if (obstacles.empty()) return Inference(outline, launch, parts, tables, exact).finish();
    } catch (const analysis::Exhausted&) {
      if (!tables.empty()) return infer(outline, launch, parts);
      if (!exact) obstacles = {{"its addresses are too intricate to work out", "declare the accesses"}};
    } catch (const std::out_of_range&) {
      obstacles = {{"its outline does not fit its arguments"}};
    }
  }
  return {.split = launch.range.split, .findings = kept_whole(std::move(obstacles))};
}

}  // namespace clsel
