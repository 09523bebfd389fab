#include "analysis/sharing.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace clsel::analysis {
namespace {

// Sites that write, and whose bytes may overlap.
struct Cluster {
  ByteRange bytes;
  std::vector<const Placed*> sites;

  template <class Test>
  const Touch* find(Test&& test) const {
    for (const Placed* placed : sites) {
      if (test(*placed->site.touch)) return placed->site.touch;
    }
    return nullptr;
  }
};

std::optional<std::pair<Access, ElementType>> reduction_of(const Touch& touch) {
  if (touch.scalar != 4 && touch.scalar != 8) return std::nullopt;
  const bool wide = touch.scalar == 8;
  const ElementType with_sign = wide ? ElementType::int64 : ElementType::int32;
  const ElementType without = wide ? ElementType::uint64 : ElementType::uint32;
  switch (touch.effect) {
    case Effect::add: return std::pair(Access::sum, without);
    case Effect::float_add: return std::pair(Access::sum, wide ? ElementType::float64 : ElementType::float32);
    case Effect::signed_min: return std::pair(Access::min, with_sign);
    case Effect::signed_max: return std::pair(Access::max, with_sign);
    case Effect::unsigned_min: return std::pair(Access::min, without);
    case Effect::unsigned_max: return std::pair(Access::max, without);
    case Effect::bit_and: return std::pair(Access::bit_and, without);
    case Effect::bit_or: return std::pair(Access::bit_or, without);
    case Effect::bit_xor: return std::pair(Access::bit_xor, without);
    default: return std::nullopt;
  }
}

// All that lies within is aligned, so nothing is lost.
Cover aligned_inwards(Cover cover, std::uint64_t unit) {
  const std::uint64_t begin = (cover.bounds.begin + unit - 1) / unit * unit;
  cover.bounds = {begin, std::max(begin, cover.bounds.end / unit * unit)};
  const Wide end = floor_divide(cover.origin + cover.span, unit) * unit;
  cover.origin = -floor_divide(-cover.origin, unit) * unit;
  cover.span = end - cover.origin;
  return cover.stride % unit == 0 && cover.span > 0 ? cover : Cover{true, cover.bounds};
}

class Sharer {
 public:
  Sharer(const std::vector<Placed>& sites, bool fences, AtomId layer, Space& space)
      : fences_(fences), layer_(layer), space_(space) {
    for (const Placed& placed : sites) {
      const ByteRange bytes = flat(placed, placed.site.facts, space).bounds;
      if (!bytes.empty()) (placed.site.writes ? clusters_ : loads_).push_back({bytes, {&placed}});
    }
    std::ranges::stable_sort(clusters_, {}, [](const Cluster& cluster) { return cluster.bytes.begin; });
    for (Cluster& next : std::exchange(clusters_, {})) {
      if (clusters_.empty() || clusters_.back().bytes.end <= next.bytes.begin) {
        clusters_.push_back(std::move(next));
      } else {
        clusters_.back().bytes = hull(clusters_.back().bytes, next.bytes);
        clusters_.back().sites.push_back(next.sites.front());
      }
    }
  }

  Sharing finish() && {
    for (const Cluster& cluster : clusters_) {
      Cluster all = cluster;
      for (const Cluster& load : loads_) {
        if (!intersect(load.bytes, cluster.bytes).empty()) all.sites.push_back(load.sites.front());
      }
      if (const Touch* touch = all.find([](const Touch& own) { return own.polls; })) {
        refuse(*touch, "work-groups may wait for each other at argument {}, whose value decides when a loop ends",
               "in place of a lock or a queue, use a reduction or two launches; in a search, guard the store and let "
               "the loop go on");
      } else if (cluster.find([](const Touch& own) { return own.is_atomic(); }) != nullptr) {
        if (!reduce(all)) speculate(all);
      } else {
        merge(cluster, all);
      }
    }
    Cluster reads;
    for (const Cluster& load : loads_) reads.sites.push_back(load.sites.front());
    for (const Cover& cover : covers_of(reads)) result_.parts.push_back({cover});
    return std::move(result_);
  }

 private:
  void refuse(const Touch& touch, std::string_view cause, std::string advice) {
    result_.obstacles.push_back(reason_at(touch, cause, std::move(advice)));
  }

  // Bands that may overlap those of other layers.
  std::vector<Cover> covers_of(const Cluster& cluster) {
    std::vector<Placed> sites;
    for (const Placed* placed : cluster.sites) sites.emplace_back(*placed).site.writes = false;
    return cover_layers(sites, layer_, space_).value_or(std::vector<Cover>{});
  }

  static bool starts_aligned(const Cluster& cluster, std::uint64_t unit) {
    return std::ranges::all_of(cluster.sites, [&](const Placed* placed) { return placed->limits.begin % unit == 0; });
  }

  bool reduce(const Cluster& cluster) {
    const Touch& first = *cluster.sites.front()->site.touch;
    const auto reduction = reduction_of(first);
    if (!reduction || !starts_aligned(cluster, first.scalar) ||
        cluster.find([&](const Touch& own) { return reduction_of(own) != reduction; }) != nullptr)
      return false;
    if (cluster.bytes.size() > most_reduced_bytes)
      refuse(first, "its atomics may reach too much of argument {} for each chunk to have a copy", "guard their index");
    result_.parts.push_back(
        {aligned_inwards({true, cluster.bytes}, first.scalar), reduction->first, reduction->second});
    return true;
  }

  void speculate(const Cluster& cluster) {
    for (const Placed* placed : cluster.sites) {
      if (placed->site.touch->is_atomic()) result_.watched.push_back(placed->site.touch);
    }
    result_.parts.push_back({.cover = {true, cluster.bytes}, .access = Access::exclusive, .unit = 1});
  }

  void merge(const Cluster& stores, const Cluster& all) {
    if (const Touch* load = all.find([](const Touch& own) { return !own.writes(); })) {
      if (const Touch* touch = all.find([](const Touch& own) { return own.is_volatile; }))
        return refuse(*touch, "work-groups may talk through a volatile access to argument {}",
                      "leave out volatile if they do not");
      if (fences_)
        return refuse(*load, "work-groups may talk through argument {} and a memory fence",
                      "use a barrier if they do not");
    }
    std::uint32_t unit = 1;
    for (const Placed* placed : stores.sites) unit = std::max(unit, placed->site.touch->scalar);
    const Touch* odd = stores.find([&](const Touch& own) { return own.grain % unit != 0; });
    if (odd != nullptr || !starts_aligned(stores, unit)) {
      result_.doubts.push_back(reason_at(odd != nullptr ? *odd : *stores.sites.front()->site.touch,
                                         "stores to argument {} may overlap, and differ in size or alignment",
                                         "give each type of number a buffer of its own"));
      return result_.parts.push_back({.cover = {true, stores.bytes}, .access = Access::exclusive, .unit = 1});
    }
    for (const Cover& cover : covers_of(stores)) {
      result_.parts.push_back(
          {.cover = aligned_inwards(cover, unit), .access = Access::merge, .unit = static_cast<std::uint8_t>(unit)});
    }
  }

  bool fences_;
  AtomId layer_;
  Space& space_;
  std::vector<Cluster> clusters_;
  std::vector<Cluster> loads_;  // One each.
  Sharing result_;
};

}  // namespace

Sharing share(const std::vector<Placed>& sites, bool fences, AtomId layer, Space& space) {
  return Sharer(sites, fences, layer, space).finish();
}

Reason reason_at(const Touch& touch, std::string_view cause, std::string advice) {
  return {fmt::format(fmt::runtime(cause), touch.parameter), std::move(advice),
          static_cast<std::int32_t>(touch.parameter), touch.file, touch.line};
}

}  // namespace clsel::analysis
