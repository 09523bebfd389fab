#include "analysis/infer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <stdexcept>

#include "analysis/bands.hpp"

namespace clsel {
namespace {

using analysis::Cover;
using analysis::Placed;

// Fewer layers share out badly.
constexpr std::uint64_t ample_layers = 16;
// What one more transfer costs, in bytes.
constexpr double piece_bytes = 64 << 10;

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

class Inference {
 public:
  Inference(const KernelOutline& outline, const Launch& launch) : launch_(launch), evaluator_(outline, launch, space_) {
    result_ = {open_positions(launch), {}, launch.range.split};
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
    for (const auto& [position, sites] : sites_) add(position, cover_whole(sites, space_), result_.pieces);
    return std::move(result_);
  }

 private:
  // Even a buffer that is never touched must be somewhere.
  static void add(std::size_t position, const std::vector<Cover>& covers, std::vector<Inferred::Piece>& pieces) {
    if (covers.empty()) pieces.push_back({position});
    for (const Cover& cover : covers) {
      const Band band{static_cast<std::int64_t>(cover.origin), static_cast<std::int64_t>(cover.stride),
                      static_cast<std::int64_t>(cover.span)};
      pieces.push_back({position, cover.writes, cover.bounds, cover.stride != 0 ? band : Band{}});
    }
  }

  std::optional<std::vector<Inferred::Piece>> cut(std::uint32_t dimension) {
    std::vector<Inferred::Piece> pieces;
    for (const auto& [position, sites] : sites_) {
      const auto covers = cover_layers(sites, evaluator_.group(dimension).terms.at(0).atom, space_);
      if (!covers) {
        if (result_.obstacle.empty()) result_.obstacle = why_not(sites);
        return std::nullopt;
      }
      add(position, *covers, pieces);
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

  // Bytes that a sixteenth of the layers needs.
  static double cost_of(const std::vector<Inferred::Piece>& pieces, std::uint64_t layers) {
    double bytes = 0;
    for (const Inferred::Piece& piece : pieces) {
      const auto all = static_cast<double>(piece.bounds.size());
      const std::uint64_t further_layers = (layers - 1) / ample_layers;
      const double own = static_cast<double>(piece.band.span) +
                         std::abs(static_cast<double>(piece.band.stride)) * static_cast<double>(further_layers);
      bytes += piece_bytes + (piece.band.stride != 0 ? std::min(own, all) : all);
    }
    return bytes;
  }

  // The launch's own dimension stands unless another is clearly better.
  void choose_split() {
    const NdRange& range = launch_.range;
    bool may_choose = launch_.any_split;
    for_each_buffer(launch_, [&](const BufferArgument& argument) { may_choose = may_choose && !argument.sliced(); });
    double best = 0;
    for (std::uint32_t turn = 0; turn < (may_choose ? range.dimensions : 1); ++turn) {
      const std::uint32_t dimension = (range.split + range.dimensions - turn) % range.dimensions;
      const std::uint64_t layers = range.groups(dimension);
      auto pieces = layers > 1 ? cut(dimension) : std::nullopt;
      if (!pieces) continue;
      const double cost = cost_of(*pieces, layers) / static_cast<double>(std::min(layers, ample_layers));
      if (!result_.pieces.empty() && cost > best / 2) continue;
      best = cost;
      result_.pieces = std::move(*pieces);
      result_.split = dimension;
    }
    if (!result_.pieces.empty()) result_.obstacle.clear();
  }

  const Launch& launch_;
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

Inferred infer(const KernelOutline& outline, const Launch& launch) {
  Inferred nothing{.split = launch.range.split, .obstacle = outline.obstacle};
  try {
    if (outline.obstacle.empty()) return Inference(outline, launch).finish();
  } catch (const analysis::Exhausted&) {
    nothing.obstacle = "its addresses are too intricate to work out";
  } catch (const std::out_of_range&) {
    nothing.obstacle = "its outline does not fit its arguments";
  }
  return nothing;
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
