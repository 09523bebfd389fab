#include "memory/allocation_plan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "model/text.hpp"

namespace clsel {
namespace {

// Windows start at multiples of this, which keeps every pointer as aligned as the buffer's own.
constexpr std::uint64_t window_alignment = 4096;
// No policy lets a device hold more.
constexpr double chunks_under_way = 4;
// Larger chunks would stream no faster.
constexpr double most_passing_bytes = 1 << 30;
// On a card, a private copy of a buffer up to this size has all of it.
constexpr std::uint64_t most_guarded_bytes = 64 << 20;

// How the footprints in one buffer move with the layers. Chunks can do with windows only if all move alike.
struct Use {
  enum class Unit : std::uint8_t { slice, group_slice, band };

  BufferRef buffer;
  bool in_place = false;
  Unit unit = Unit::slice;
  double step_bytes = 0;  // Negative if they move backwards.
  double low = 0;         // Where the first layer's bytes begin and end.
  double high = 0;
  ByteRange fixed_window;  // If it is not windowed.

  bool windowed() const { return step_bytes != 0; }

  double bytes_for(std::uint64_t layers) const {
    if (!windowed()) return static_cast<double>(fixed_window.size());
    return std::min(static_cast<double>(buffer.bytes),
                    (static_cast<double>(layers) - 1) * std::abs(step_bytes) + high - low + window_alignment);
  }
};

Use use_of(const BufferArgument& argument, const NdRange& range) {
  if (const Band& band = argument.band; band.span != 0) {
    if (range.strips > 1) return {argument.buffer};
    return {argument.buffer,
            false,
            Use::Unit::band,
            static_cast<double>(band.stride),
            static_cast<double>(band.origin),
            static_cast<double>(band.origin + (band.rows - 1) * band.pitch + band.span)};
  }
  if (argument.wrap || argument.by_layer) return {argument.buffer};
  const double slice =
      static_cast<double>(argument.slice + argument.group_slice) * static_cast<double>(argument.element_bytes);
  const bool by_group = argument.group_slice != 0;
  const double layer = slice * static_cast<double>(by_group ? 1 : range.local[range.split]);
  const double halo = slice * static_cast<double>(argument.halo);
  return {argument.buffer, false, by_group ? Use::Unit::group_slice : Use::Unit::slice, layer, -halo, layer + halo};
}

ByteRange window_for(const Launch& launch, BufferId buffer, Chunk chunk) {
  const ByteRange bytes = reach(launch, buffer, chunk);
  return bytes.empty() ? ByteRange{} : ByteRange{bytes.begin / window_alignment * window_alignment, bytes.end};
}

// A declaration may be wrong, and a kernel that leaves its window would damage whatever lies beside it.
ByteRange private_window(const AllocationPlan& plan, const Launch& launch, BufferRef buffer, Chunk chunk) {
  const Place& usual = plan.places[position_of(plan.places, buffer.id)];
  const bool declared =
      std::get<BufferArgument>(launch.arguments[first_argument_with(launch, buffer.id)]).access != Access::inferred;
  const bool affordable = usual.residence == Residence::in_place ||
                          (usual.residence == Residence::resident && buffer.bytes <= most_guarded_bytes);
  return declared && affordable && usual.window == buffer.whole() ? buffer.whole()
                                                                  : window_for(launch, buffer.id, chunk);
}

std::vector<Use> uses_of(const Launch& launch, const MemoryBudget& budget) {
  std::vector<Use> uses;
  uses.reserve(launch.arguments.size());
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    Use own = use_of(argument, launch.range);
    if (!budget.shiftable) own.step_bytes = 0;
    const auto known = std::ranges::find_if(uses, [&](const Use& use) { return use.buffer.id == argument.buffer.id; });
    if (known == uses.end()) {
      own.in_place = budget.in_place(argument.buffer.id);
      uses.push_back(own);
    } else if (known->step_bytes == own.step_bytes && known->unit == own.unit) {
      known->low = std::min(known->low, own.low);
      known->high = std::max(known->high, own.high);
    } else {
      known->step_bytes = 0;
    }
  });
  for (Use& use : uses) {
    const bool too_large = budget.shiftable && !use.windowed() && use.buffer.bytes > budget.max_allocation_bytes;
    use.fixed_window = too_large ? window_for(launch, use.buffer.id, launch.range.whole()) : use.buffer.whole();
  }
  return uses;
}

// The most layers for which `fits` holds, or 0.
template <class Fits>
std::uint64_t most_layers_that(const Launch& launch, Fits&& fits) {
  std::uint64_t low = 0;
  for (std::uint64_t high = launch.range.layers(); low < high;) {
    const std::uint64_t middle = high - (high - low) / 2;
    fits(middle) ? low = middle : high = middle - 1;
  }
  return low;
}

class Planner {
 public:
  Planner(const Launch& launch, Chunk home, bool cut, const MemoryBudget& budget)
      : launch_(launch), home_(home), cut_(cut), budget_(budget), uses_(uses_of(launch, budget)) {}

  AllocationPlan plan() {
    // A margin lets the home move a little before its windows must.
    const std::uint64_t first = home_.first - std::min(home_.first, home_.count / 8);
    const Chunk wider{first, std::min(home_.end() + home_.count / 8, launch_.range.layers()) - first};
    const bool fits = keep(std::nullopt, budget_.budget_bytes) || keep(wider, budget_.budget_bytes) ||
                      keep(home_, budget_.budget_bytes) || (cut_ && stream()) || keep(home_, budget_.memory_bytes);
    if (!fits) result_.refusal = refusal();
    return std::move(result_);
  }

 private:
  // With `layers`, only their windows stay on the device.
  bool keep(std::optional<Chunk> layers, std::uint64_t limit) {
    result_ = {};
    result_.places.reserve(uses_.size());
    double bytes = 0;
    bool all_whole = true;
    for (const Use& use : uses_) {
      ByteRange window = use.fixed_window;
      if (use.windowed() && use.in_place && use.buffer.bytes > budget_.max_allocation_bytes) {
        window = {};
        if (!cut_ && window_for(launch_, use.buffer.id, home_).size() > budget_.max_allocation_bytes) return false;
      } else if (use.windowed() && !use.in_place) {
        if (layers) window = window_for(launch_, use.buffer.id, *layers);
        const ByteRange kept = budget_.kept(use.buffer.id);
        if (!kept.empty() && layers != home_ && kept.contains(reach(launch_, use.buffer.id, home_))) window = kept;
      }
      if (window.size() > budget_.max_allocation_bytes) return false;
      if (!use.in_place) bytes += static_cast<double>(window.size());
      all_whole = all_whole && window == use.fixed_window;
      result_.places.push_back({use.buffer, use.in_place ? Residence::in_place : Residence::resident, window});
    }
    if (bytes > static_cast<double>(limit)) return false;
    if (all_whole || !cut_) return true;
    result_.most_layers = most_layers_that(launch_, [&](std::uint64_t count) { return allocations_fit(count, true); });
    const bool any_foreign = home_ != launch_.range.whole();
    result_.most_foreign_layers = any_foreign ? std::max<std::uint64_t>(passing_layers(bytes), 1) : result_.most_layers;
    return result_.most_layers > 0;
  }

  bool stream() {
    double kept_bytes = 0;
    for (const Use& use : uses_)
      kept_bytes += use.in_place || use.windowed() ? 0 : static_cast<double>(use.fixed_window.size());
    const std::uint64_t layers = passing_layers(kept_bytes);
    result_ = {{}, layers, layers};
    for (const Use& use : uses_) {
      if (use.in_place) {
        const bool whole = use.fixed_window.size() <= budget_.max_allocation_bytes;
        result_.places.push_back({use.buffer, Residence::in_place, whole ? use.fixed_window : ByteRange{}});
      } else if (use.windowed()) {
        const auto bytes = static_cast<std::uint64_t>(chunks_under_way * use.bytes_for(layers));
        result_.places.push_back({use.buffer, Residence::passing, {0, bytes}});
      } else {
        result_.places.push_back({use.buffer, Residence::resident, use.fixed_window});
      }
    }
    return layers > 0;
  }

  bool allocations_fit(std::uint64_t layers, bool only_in_place) const {
    return std::ranges::all_of(uses_, [&](const Use& use) {
      return (only_in_place && !use.in_place) ||
             use.bytes_for(layers) <= static_cast<double>(budget_.max_allocation_bytes);
    });
  }

  std::uint64_t passing_layers(double kept_bytes) const {
    const auto passing_bytes = [&](std::uint64_t layers) {
      double bytes = 0;
      for (const Use& use : uses_) bytes += use.in_place || !use.windowed() ? 0 : use.bytes_for(layers);
      return chunks_under_way * bytes;
    };
    const auto budget = static_cast<double>(budget_.budget_bytes);
    const double wish =
        std::max(std::min(std::max(budget - kept_bytes, budget / 16), most_passing_bytes), passing_bytes(1));
    const double limit = std::min(wish, static_cast<double>(budget_.memory_bytes) - kept_bytes);
    return most_layers_that(launch_, [&](std::uint64_t layers) {
      return passing_bytes(layers) <= limit && allocations_fit(layers, false);
    });
  }

  std::string refusal() const {
    double largest = 0;
    double total = 0;
    for (const Use& use : uses_) {
      const double bytes = use.bytes_for(cut_ ? 1 : home_.count);
      largest = std::max(largest, bytes);
      total += use.in_place ? 0 : bytes * (cut_ && use.windowed() ? chunks_under_way : 1);
    }
    const std::string_view way_out = !budget_.shiftable
                                         ? "only a kernel that Clang can read runs on parts of its buffers"
                                     : cut_ ? "only buffers with a slice can stream through, and not with wrap or rows"
                                            : "a launch that cannot be split cannot stream";
    const bool too_large = largest > static_cast<double>(budget_.max_allocation_bytes);
    return fmt::format(
        "the launch needs {} {}, and the device has {}; {}", format_bytes(too_large ? largest : total),
        too_large ? "in one allocation" : "at once",
        format_bytes(static_cast<double>(too_large ? budget_.max_allocation_bytes : budget_.memory_bytes)), way_out);
  }

  const Launch& launch_;
  Chunk home_;
  bool cut_;
  const MemoryBudget& budget_;
  std::vector<Use> uses_;
  AllocationPlan result_;
};

}  // namespace

AllocationPlan plan_allocations(const Launch& launch, Chunk home, bool cut, const MemoryBudget& budget) {
  return Planner(launch, home, cut, budget).plan();
}

std::vector<Place> places_of(const AllocationPlan& plan, const Launch& launch, Chunk chunk) {
  std::vector<Place> places = plan.places;
  for (Place& place : places) {
    if (place.residence != Residence::passing &&
        (place.window == place.buffer.whole() || place.window.contains(reach(launch, place.buffer.id, chunk)))) {
      continue;
    }
    if (place.residence == Residence::resident) place.residence = Residence::passing;
    place.window = window_for(launch, place.buffer.id, chunk);
  }
  // Alone in a launch, a chunk can accumulate into the buffer itself. So can one that owns its slice.
  if (chunk == launch.range.whole()) return places;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (argument.shares_result() || (launch.speculative && argument.writes())) {
      places[position_of(places, argument.buffer.id)] = {argument.buffer, Residence::partial,
                                                         private_window(plan, launch, argument.buffer, chunk)};
    }
  });
  return places;
}

std::vector<Place> private_places_of(const AllocationPlan& plan, const Launch& launch, Chunk chunk, bool shiftable) {
  std::vector<Place> places = places_of(plan, launch, chunk);
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (!argument.writes()) return;
    const ByteRange window = private_window(plan, launch, argument.buffer, chunk);
    places[position_of(places, argument.buffer.id)] = {
        argument.buffer, Residence::partial, {shiftable ? window.begin : 0, window.end}};
  });
  return places;
}

}  // namespace clsel
