#include "analysis/bands.hpp"

#include <algorithm>
#include <cmath>

namespace clsel::analysis {
namespace {

// Each piece of a strided set costs a transfer of its own. A read can do without.
constexpr std::size_t most_written_pieces = 128;
constexpr std::size_t most_read_pieces = 16;
constexpr Wide far = Wide{1} << 60;

bool overlap(ByteRange a, ByteRange b) { return !intersect(a, b).empty(); }

Cover united(Cover a, const Cover& b) {
  const Wide end = std::max(a.origin + a.span, b.origin + b.span);
  a.origin = std::min(a.origin, b.origin);
  return {a.writes || b.writes, hull(a.bounds, b.bounds), a.origin, a.stride, end - a.origin};
}

// Joins neighbours of one stride where `fit` likes the result.
template <class Fit>
void join(std::vector<Cover>& covers, Fit fit) {
  std::erase_if(covers, [](const Cover& cover) { return cover.bounds.empty(); });
  std::ranges::sort(covers, {},
                    [](const Cover& cover) { return std::tuple(cover.stride, cover.origin, cover.bounds.begin); });
  std::vector<Cover> joined;
  for (const Cover& cover : covers) {
    if (!joined.empty() && joined.back().stride == cover.stride && fit(joined.back(), cover)) {
      joined.back() = united(joined.back(), cover);
    } else {
      joined.push_back(cover);
    }
  }
  covers = std::move(joined);
}

class Coverer {
 public:
  Coverer(AtomId layer, Space& space) : layer_(layer), space_(space) {}

  std::vector<Cover> reads(const std::vector<Placed>& sites) {
    std::vector<Cover> covers;
    for (const Placed& placed : sites) {
      const Wide stride = stride_of(placed);
      const Cover one = band(placed, placed.site.facts, stride);
      // A band that is nearly as wide as all the bytes it passes may be a strided set.
      const Wide wide = one.bounds.size() / 2;
      if (stride == 0 || one.span <= wide ||
          !pieces(placed, placed.site.facts, stride, wide / 2, most_read_pieces, covers))
        covers.push_back(one.span < one.bounds.size() ? one : flat(placed, placed.site.facts, space_));
    }
    join(covers, [](const Cover& a, const Cover& b) {
      return a.stride == 0 || b.origin - a.origin - a.span <= Wide{std::min(a.bounds.size(), b.bounds.size())} / 4;
    });
    const auto plain = std::ranges::find(covers, Wide{0}, &Cover::stride);
    const ByteRange all = plain != covers.end() ? plain->bounds : ByteRange{};
    std::erase_if(covers, [&](const Cover& cover) { return cover.stride != 0 && all.contains(cover.bounds); });
    return covers.size() <= most_read_pieces ? covers : cover_whole(sites, space_);
  }

  std::optional<std::vector<Cover>> updates(const std::vector<Placed>& sites) {
    // Writes at an edge, which few layers make, are measured against the stride of the rest.
    Wide usual = 0;
    for (const Placed& placed : sites) {
      if (const Wide own = stride_of(placed); placed.site.writes && magnitude(own) > magnitude(usual)) usual = own;
    }
    std::vector<Cover> covers;
    for (const Placed& placed : sites) {
      const Wide own = stride_of(placed);
      const auto keeps_to = [&](Wide stride) {
        return stride != 0 && pieces(placed, placed.site.facts, stride, magnitude(stride), most_written_pieces, covers);
      };
      if (keeps_to(usual) || (own != usual && keeps_to(own)) || keeps_to_one_layer(placed, covers)) continue;
      if (placed.site.writes) return std::nullopt;
      covers.push_back(flat(placed, placed.site.facts, space_));
    }
    join(covers, [](const Cover& a, const Cover& b) {
      return a.stride == 0 ? b.bounds.begin <= a.bounds.end : united(a, b).span <= magnitude(a.stride);
    });
    if (covers.size() > most_written_pieces) return std::nullopt;
    for (const Cover& a : covers) {
      const auto clashes = [&](const Cover& b) { return &a != &b && overlap(a.bounds, b.bounds); };
      if (a.writes && std::ranges::any_of(covers, clashes)) return std::nullopt;
    }
    return covers;
  }

 private:
  Wide stride_of(const Placed& placed) {
    const double slope = space_.slope(placed.site.offset, layer_);
    return std::abs(slope) < static_cast<double>(placed.limits.end) ? std::llround(slope) : 0;
  }

  Cover band(const Placed& placed, const Facts& facts, Wide stride) {
    Cover cover = flat(placed, facts, space_);
    const Range range = space_.bounds(placed.site.offset - Sum::of(layer_) * stride, facts);
    cover.origin = std::clamp(range.low, -far, far);
    cover.stride = stride;
    cover.span = std::clamp(range.high + placed.site.size, cover.origin, far) - cover.origin;
    return cover;
  }

  bool keeps_to_one_layer(const Placed& placed, std::vector<Cover>& covers) {
    const Range layers = space_.bounds(Sum::of(layer_), placed.site.facts);
    Cover cover = flat(placed, placed.site.facts, space_);
    cover.stride = cover.span = cover.bounds.size();
    cover.origin = cover.bounds.begin - layers.low * cover.stride;
    if (layers.low < layers.high || cover.origin < -far) return false;
    covers.push_back(cover);
    return true;
  }

  // Adds up to `most` bands of at most `span` bytes, or nothing. A strided set falls into them when the atom with the
  // largest factor takes each of its values in turn.
  bool pieces(const Placed& placed, const Facts& facts, Wide stride, Wide span, std::size_t most,
              std::vector<Cover>& covers) {
    if (const Cover one = band(placed, facts, stride); one.span <= span || one.bounds.empty()) {
      covers.push_back(one);
      return true;
    }
    Term coarsest;
    Range values;
    for (const Term& term : placed.site.offset.terms) {
      if (term.atom == layer_ || magnitude(term.factor) <= std::max(magnitude(coarsest.factor), magnitude(stride)))
        continue;
      if (const Range range = space_.bounds(Sum::of(term.atom), facts); range.low < range.high)
        std::tie(coarsest, values) = std::pair(term, range);
    }
    const Wide count = values.high - values.low + 1;
    if (coarsest.factor == 0 || count > most) return false;
    std::vector<Cover> found;
    for (Wide value = values.low; value <= values.high; ++value) {
      Facts fixed = facts;
      const Sum difference = Sum::of(coarsest.atom) - value;
      if (!space_.assume(difference, fixed) || !space_.assume(difference * -1, fixed)) continue;
      if (!pieces(placed, fixed, stride, span, most / static_cast<std::size_t>(count), found)) return false;
    }
    covers.insert(covers.end(), found.begin(), found.end());
    return true;
  }

  AtomId layer_;
  Space& space_;
};

}  // namespace

Cover flat(const Placed& placed, const Facts& facts, Space& space) {
  const Range range = space.bounds(placed.site.offset, facts);
  const auto clip = [&](Wide byte) {
    return static_cast<std::uint64_t>(std::clamp<Wide>(byte, placed.limits.begin, placed.limits.end));
  };
  return {placed.site.writes, {clip(range.low), std::max(clip(range.low), clip(range.high + placed.site.size))}};
}

std::vector<Cover> cover_whole(const std::vector<Placed>& sites, Space& space) {
  std::vector<Cover> covers{{false}, {true}};
  for (const Placed& placed : sites) {
    Cover& cover = covers[placed.site.writes ? 1 : 0];
    cover = united(cover, flat(placed, placed.site.facts, space));
  }
  if (covers[1].bounds.contains(covers[0].bounds)) covers[0].bounds = {};
  std::erase_if(covers, [](const Cover& cover) { return cover.bounds.empty(); });
  return covers;
}

std::optional<std::vector<Cover>> cover_layers(const std::vector<Placed>& sites, AtomId layer, Space& space) {
  Coverer coverer(layer, space);
  if (std::ranges::any_of(sites, [](const Placed& placed) { return placed.site.writes; }))
    return coverer.updates(sites);
  return coverer.reads(sites);
}

}  // namespace clsel::analysis
