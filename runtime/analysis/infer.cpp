#include "analysis/infer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <stdexcept>

#include "analysis/tiles.hpp"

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
// A cut along two dimensions has more neighbours, and suits later launches less, so it must cost at most this part.
constexpr double most_crossed_share = 0.6;

const BufferArgument* buffer_at(const Launch& launch, std::size_t position) {
  return std::get_if<BufferArgument>(&launch.arguments.at(position));
}

std::size_t first_alias(const Launch& launch, std::size_t position) {
  return first_argument_with(launch, buffer_at(launch, position)->buffer.id);
}

// A buffer that has a declaration through one argument is left alone in all.
std::vector<std::size_t> open_positions(const Launch& launch) {
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
    bool open = buffer_at(launch, i) != nullptr;
    for_each_buffer(launch, [&](const BufferArgument& other) {
      open = open && (other.buffer.id != buffer_at(launch, i)->buffer.id || other.access == Access::undeclared);
    });
    if (open) positions.push_back(i);
  }
  return positions;
}

bool writes_strided(const std::vector<Inferred::Piece>& pieces) {
  return std::ranges::any_of(pieces, [](const Inferred::Piece& piece) {
    return piece.writes && piece.band.rows > 1 && std::abs(piece.band.stride) < piece.band.pitch;
  });
}

class Inference {
 public:
  Inference(const KernelOutline& outline, const Launch& launch, std::uint64_t parts)
      : launch_(launch), parts_(parts), evaluator_(outline, launch, space_) {
    result_ = {.positions = open_positions(launch), .split = launch.range.split};
    for (const std::size_t position : result_.positions) {
      sites_[first_alias(launch, position)];
      if (std::ranges::count(outline.atomic, position) > 0)
        result_.obstacle = fmt::format("it uses atomics on argument {}", position);
    }
    for (analysis::Site& site : evaluator_.sites()) {
      if (std::ranges::count(result_.positions, site.parameter) == 0) continue;
      const BufferArgument& argument = *buffer_at(launch, site.parameter);
      site.offset = site.offset + argument.bounds.begin;
      std::vector<Placed>& sites = sites_[first_alias(launch, site.parameter)];
      sites.push_back({std::move(site), intersect(argument.bounds, argument.buffer.whole())});
    }
  }

  Inferred finish() && {
    if (result_.obstacle.empty()) choose_split();
    if (!result_.pieces.empty()) return std::move(result_);
    for (const auto& [position, sites] : sites_) {
      const auto tiles = parts_ > 1 ? cover_tiles(sites, {}, space_) : std::nullopt;
      add(position, tiles ? *tiles : cover_whole(sites, space_), result_.pieces);
    }
    return std::move(result_);
  }

 private:
  // Even a buffer that is never touched must be somewhere.
  static void add(std::size_t position, const std::vector<Cover>& covers, std::vector<Inferred::Piece>& pieces) {
    if (covers.empty()) pieces.push_back({position});
    for (const Cover& cover : covers) {
      const auto narrow = [](auto... numbers) { return Band{static_cast<std::int64_t>(numbers)...}; };
      const Band band = narrow(cover.origin, cover.stride, cover.span, cover.pitch, cover.rows, cover.cross_stride,
                               cover.left, cover.right);
      pieces.push_back({position, cover.writes, cover.bounds, cover.stride != 0 || cover.pitch != 0 ? band : Band{}});
    }
  }

  analysis::AtomId axis(std::uint32_t dimension) const { return evaluator_.group(dimension).terms.at(0).atom; }

  // What a part in the middle of the launch costs to move.
  double part_bytes(const std::vector<Inferred::Piece>& pieces, const NdRange& range, std::uint64_t parts) const {
    const std::uint64_t count = std::max<std::uint64_t>(range.layers() / parts, 1);
    const Chunk chunk{(range.layers() - count) / 2 / count * count, count};
    double bytes = 0;
    for (const Inferred::Piece& piece : pieces) {
      BufferArgument argument = *buffer_at(launch_, piece.position);
      std::tie(argument.access, argument.bounds, argument.band) = std::tuple(Access::read, piece.bounds, piece.band);
      const Region region = footprint(argument, range, chunk).needs;
      for (const StridedBox& box : region.boxes())
        bytes += static_cast<double>(box.rows) * (static_cast<double>(box.width) + row_bytes);
    }
    return bytes;
  }

  std::optional<std::vector<Inferred::Piece>> cut(const NdRange& range) {
    std::vector<analysis::AtomId> axes{axis(range.split)};
    if (range.strips > 1) axes.push_back(axis(range.cross));
    std::vector<Inferred::Piece> pieces;
    for (const auto& [position, sites] : sites_) {
      const bool written = std::ranges::any_of(sites, [](const Placed& placed) { return placed.site.writes; });
      std::vector<Inferred::Piece> best;
      for (const auto& covers : {range.strips > 1 && written ? std::nullopt : cover_layers(sites, axes[0], space_),
                                 parts_ > 1 ? cover_tiles(sites, axes, space_) : std::nullopt}) {
        std::vector<Inferred::Piece> own;
        if (covers) add(position, *covers, own);
        const auto cost = [&](const auto& some) {
          return part_bytes(some, range, parts_) + piece_bytes * static_cast<double>(some.size());
        };
        if (best.empty() || (covers && cost(own) < cost(best))) best = std::move(own);
      }
      if (best.empty()) {
        if (result_.obstacle.empty()) result_.obstacle = why_not(sites);
        return std::nullopt;
      }
      pieces.insert(pieces.end(), best.begin(), best.end());
    }
    return pieces;
  }

  std::string why_not(const std::vector<Placed>& sites) {
    const auto writes = [](const Placed& placed) { return placed.site.writes; };
    for (const Placed& placed : sites) {
      if (const analysis::Range range = space_.bounds(placed.site.offset, placed.site.facts);
          writes(placed) && range.high - range.low > std::max<analysis::Wide>(2 * placed.limits.size(), 1 << 30)) {
        return fmt::format("where it writes argument {} depends on data, or cannot be worked out",
                           placed.site.parameter);
      }
    }
    return fmt::format("work-groups may touch what others write to argument {}",
                       std::ranges::find_if(sites, writes)->site.parameter);
  }

  // Few layers count against a cut as if it moved so much more.
  double cost_of(const std::vector<Inferred::Piece>& pieces, const NdRange& range) const {
    const std::uint64_t ample = std::max(ample_layers, 2 * parts_);
    return (part_bytes(pieces, range, std::max<std::uint64_t>(parts_, 2)) +
            piece_bytes * static_cast<double>(pieces.size())) /
           static_cast<double>(std::min(range.layers(), ample));
  }

  // Takes the cut if it costs at most `share` of the best so far.
  void consider(const NdRange& range, const std::optional<std::vector<Inferred::Piece>>& pieces, double share) {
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
      return !piece.band.moves() && piece.bounds.size() > piece_bytes;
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
    result_.obstacle.clear();
  }

  const Launch& launch_;
  std::uint64_t parts_;
  double best_cost_ = 0;
  analysis::Space space_;
  analysis::Evaluator evaluator_;
  std::map<std::size_t, std::vector<Placed>> sites_;  // By a buffer's first argument.
  Inferred result_;
};

}  // namespace

bool needs_inference(const Launch& launch) {
  bool needs = false;
  for_each_buffer(launch,
                  [&](const BufferArgument& argument) { needs = needs || argument.access == Access::undeclared; });
  return needs;
}

Inferred infer(const KernelOutline& outline, const Launch& launch, std::uint64_t parts) {
  Inferred nothing{.split = launch.range.split, .obstacle = outline.obstacle};
  try {
    if (outline.obstacle.empty()) return Inference(outline, launch, parts).finish();
  } catch (const analysis::Exhausted&) {
    nothing.obstacle = "its addresses are too intricate to work out";
  } catch (const std::out_of_range&) {
    nothing.obstacle = "its outline does not fit its arguments";
  }
  return nothing;
}

Inferred infer_coarsely(const KernelOutline& outline, const Launch& launch) {
  Inferred coarse{.split = launch.range.split, .obstacle = "it is too short to share"};
  if (!outline.obstacle.empty()) return coarse;
  coarse.positions = open_positions(launch);
  for (const std::size_t position : coarse.positions) {
    const auto writes = [&](const Touch& touch) { return touch.writes && touch.parameter == position; };
    coarse.pieces.push_back(
        {position, std::ranges::any_of(outline.touches, writes), buffer_at(launch, position)->bounds});
  }
  return coarse;
}

std::string inference_key(const KernelOutline& outline, const Launch& launch) {
  std::string key;
  const auto put = [&](auto... numbers) { (key.append(reinterpret_cast<const char*>(&numbers), sizeof numbers), ...); };
  std::apply(put, launch.range.fields());
  put(launch.any_split);
  for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
    put(launch.arguments[i].index());
    if (const BufferArgument* argument = buffer_at(launch, i))
      put(first_alias(launch, i), argument->buffer.bytes, argument->bounds, argument->access, argument->sliced());
  }
  // A time step or a coefficient has no part in any address.
  for (const Node& node : outline.nodes) {
    if (node.op != Op::argument || node.a >= launch.arguments.size()) continue;
    if (const auto* scalar = std::get_if<ScalarArgument>(&launch.arguments[node.a])) key += scalar->bytes;
  }
  return key;
}

void apply(const Inferred& inferred, Launch& launch) {
  launch.range.split = inferred.split;
  launch.range.cross = inferred.cross;
  launch.range.strips = inferred.strips;
  launch.obstacle = inferred.obstacle;
  for (const Inferred::Piece& piece : inferred.pieces) {
    BufferArgument& argument = launch.pieces.emplace_back(*buffer_at(launch, piece.position));
    // A store may be skipped, so the earlier contents are always needed.
    argument.access = piece.writes ? Access::update : Access::read;
    argument.bounds = piece.bounds;
    argument.band = piece.band;
  }
  for (const std::size_t position : inferred.positions)
    std::get<BufferArgument>(launch.arguments[position]).access = Access::inferred;
}

}  // namespace clsel
