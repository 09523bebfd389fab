#include "check/inspection.hpp"

#include <fmt/format.h>

#include <numeric>
#include <utility>

#include "analysis/launches.hpp"

namespace clsel::checks {
namespace {

// Each step takes about 10 ns. The corners are followed in every run, the layers only in a full check.
constexpr std::uint64_t most_steps_of_a_corner = 2048;
constexpr std::uint64_t most_rounds_of_a_corner = 64;
constexpr std::uint64_t most_steps_of_key_layers = 1 << 24;
constexpr std::uint64_t most_steps_of_layers = 1 << 22;
constexpr std::uint64_t most_rounds_of_a_walk = 1 << 16;

Region region_of(std::vector<ByteRange>& ranges) {
  std::ranges::sort(ranges, {}, &ByteRange::begin);
  Region region;
  std::uint64_t end = 0;
  for (const ByteRange range : ranges) {
    if (range.end > end) region.append({std::max(range.begin, end), range.end});
    end = std::max(end, range.end);
  }
  return region;
}

// The first byte of the range that the region lacks.
std::optional<std::uint64_t> first_outside(ByteRange range, const Region& region) {
  if (region.contiguous() && region.hull().contains(range)) return std::nullopt;
  const Region outside = subtract(range, region);
  return outside.empty() ? std::nullopt : std::optional(outside.hull().begin);
}

Access reduction_by(Effect effect) {
  switch (effect) {
    case Effect::add:
    case Effect::float_add: return Access::sum;
    case Effect::signed_min:
    case Effect::unsigned_min: return Access::min;
    case Effect::signed_max:
    case Effect::unsigned_max: return Access::max;
    default: return Access::undeclared;
  }
}

std::vector<const Touch*> touches_of(const KernelOutline& outline, const Launch& launch, const Positions& buffers) {
  std::vector<const Touch*> touches;
  for (const Touch& touch : outline.touches) {
    if (buffer_at(launch, touch.parameter) != nullptr && buffers.contains(first_alias(launch, touch.parameter)))
      touches.push_back(&touch);
  }
  return touches;
}

// Whether no work-item of the group can have come to the store yet. Touches are in the order of the code, except that
// the body of a loop may stand behind what follows the loop.
bool comes_before(const Visit& visit, const Touch& store) {
  const Path& path = visit.touch->path;
  const auto is_open = [&](Step step) {
    return step.kind == Step::Kind::loop &&
           std::ranges::count(store.path, Step{Step::Kind::after_loop, step.subject}) == 0;
  };
  if (visit.touch > &store || std::ranges::none_of(store.path, is_open)) return visit.touch <= &store;
  const auto [own, rest] = std::ranges::mismatch(path, store.path);
  return visit.first_round && own == path.end() && std::none_of(rest, store.path.end(), is_open);
}

// The first and the last, two between, and those in which a sliced buffer ends.
std::vector<std::uint64_t> key_layers(const Launch& launch) {
  const NdRange& range = launch.range;
  const std::uint64_t last = range.layers() - 1;
  std::vector<std::uint64_t> layers;
  const auto add = [&](std::uint64_t layer) {
    if (layer <= last && std::ranges::count(layers, layer) == 0) layers.push_back(layer);
  };
  for (const std::uint64_t layer : {std::uint64_t{0}, last, last / 2, std::uint64_t{1}}) add(layer);
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (!argument.sliced()) return;
    const std::uint64_t id =
        (argument.buffer.bytes - 1) / argument.element_bytes / (argument.slice + argument.group_slice);
    add(argument.slice != 0 ? (id - range.offset[range.split]) / range.local[range.split] : id);
  });
  return layers;
}

class Inspector {
 public:
  Inspector(const KernelOutline& outline, const Launch& launch, const analysis::Tables& tables,
            const Positions& buffers, std::uint64_t rounds)
      : launch_(launch),
        cut_(may_be_cut(launch)),
        walker_(outline, launch, tables, touches_of(outline, launch, buffers), rounds),
        of_argument_(launch.arguments.size()) {
    for (const std::size_t position : buffers) buffers_[position].argument = buffer_at(launch, position);
    for (const Touch* touch : touches_of(outline, launch, buffers)) {
      Buffer& buffer = buffers_.at(first_alias(launch, touch->parameter));
      of_argument_[touch->parameter] = &buffer;
      if (touch->writes()) buffer.stores.push_back(touch);
    }
  }

  bool stopped() const { return result_.mistake.has_value(); }
  std::uint64_t steps() const { return walker_.steps(); }

  void walk_corners(std::uint64_t layer) {
    enter(layer);
    const auto [first, end] = items_of(layer);
    for (unsigned corner = 0; corner < 1U << launch_.range.dimensions && !stopped(); ++corner) {
      for (std::size_t d = 0; d < 3; ++d) item_[d] = (corner >> d & 1U) != 0 ? end[d] - 1 : first[d];
      walker_.walk(item_, steps() + most_steps_of_a_corner, visit_);
    }
  }

  // Returns false if the steps have run out.
  bool walk_layer(std::uint64_t layer, std::uint64_t most_steps) {
    enter(layer);
    const auto [first, end] = items_of(layer);
    for (item_[2] = first[2]; item_[2] < end[2]; ++item_[2]) {
      for (item_[1] = first[1]; item_[1] < end[1]; ++item_[1]) {
        for (item_[0] = first[0]; item_[0] < end[0]; ++item_[0]) {
          if (stopped() || !walker_.walk(item_, most_steps, visit_)) return false;
        }
      }
    }
    if (cut_) look_for_gaps();
    return true;
  }

  Inspection finish(bool key_layers_done, bool complete) && {
    if (complete && !cut_) look_for_gaps();
    for (const auto& [position, buffer] : buffers_) {
      if (buffer.doubtful || (!complete && !cut_ && !buffer.allowed.overwritten.empty()))
        result_.doubts.insert(position);
    }
    result_.key_layers_done = key_layers_done;
    result_.complete = complete;
    result_.steps = steps();
    return std::move(result_);
  }

 private:
  struct Buffer {
    const BufferArgument* argument = nullptr;
    std::vector<const Touch*> stores;
    bool doubtful = false;
    // In the current chunk.
    Allowance allowed;
    std::vector<ByteRange> certain_stores;
    std::vector<ByteRange> possible_stores;
  };

  std::pair<Sizes, Sizes> items_of(std::uint64_t layer) const {
    const NdRange& range = launch_.range;
    std::pair<Sizes, Sizes> items{{}, range.global};
    items.first[range.split] = layer * range.local[range.split];
    items.second[range.split] = std::min((layer + 1) * range.local[range.split], range.global[range.split]);
    return items;
  }

  void enter(std::uint64_t layer) {
    const Chunk chunk = cut_ ? Chunk{layer, 1} : launch_.range.whole();
    if (std::exchange(chunk_, chunk) == chunk) return;
    for (auto& [position, buffer] : buffers_) {
      buffer.allowed = allowance(launch_, buffer.argument->buffer.id, chunk);
      buffer.certain_stores.clear();
      buffer.possible_stores.clear();
    }
  }

  void report(Mistake::Kind kind, const Visit& visit, std::string_view verb, std::int64_t byte,
              std::string_view how = "") {
    if (stopped()) return;
    const NdRange& range = launch_.range;
    std::vector<std::uint64_t> ids;
    for (std::size_t d = 0; d < range.dimensions; ++d) ids.push_back(range.offset[d] + item_[d]);
    const Touch& touch = *visit.touch;
    result_.mistake = {kind, touch.parameter,
                       fmt::format("work-item {} {} {}{}{}",
                                   ids.size() > 1 ? fmt::format("({})", fmt::join(ids, ", ")) : std::to_string(ids[0]),
                                   verb, element_at(*buffer_at(launch_, touch.parameter), byte), how,
                                   touch.line != 0 ? fmt::format(" ({}:{})", touch.file, touch.line) : "")};
  }

  static void add(std::vector<ByteRange>& ranges, ByteRange range) {
    if (ranges.empty() || range.begin > ranges.back().end || range.end < ranges.back().begin)
      return ranges.push_back(range);
    ranges.back() = hull(ranges.back(), range);
  }

  void look_at(const Visit& visit) {
    const Touch& touch = *visit.touch;
    Buffer& buffer = *of_argument_[touch.parameter];
    const ByteRange whole = buffer.argument->buffer.whole();
    const char* verb = touch.writes() ? "writes" : "reads";
    const bool certain = visit.certain && visit.offset;
    ByteRange bytes = whole;
    if (visit.offset) {
      const auto begin = static_cast<std::uint64_t>(*visit.offset);
      if (visit.size == 0) return;
      if (certain && (begin >= whole.end || visit.size > whole.end - begin))
        return report(Mistake::Kind::beyond_buffer, visit, verb,
                      begin >= whole.end ? *visit.offset : static_cast<std::int64_t>(whole.end));
      if (begin >= whole.end) return;
      bytes = {begin, begin + std::min(visit.size, whole.end - begin)};
    }
    if (touch.writes() && !buffer.allowed.overwritten.empty()) add(buffer.possible_stores, bytes);
    const auto object = [&](bool sure, std::uint64_t byte, const char* what, const char* how = "") {
      buffer.doubtful = true;
      if (sure) report(Mistake::Kind::declaration, visit, what, static_cast<std::int64_t>(byte), how);
    };
    if (const auto byte = first_outside(bytes, touch.writes() ? buffer.allowed.writable : buffer.allowed.readable))
      return object(certain, *byte, verb);
    const BufferArgument& argument = *buffer_at(launch_, touch.parameter);
    if (cut_ && argument.shares_result() && reduction_by(touch.effect) != argument.access)
      object(certain && touch.effect > Effect::atomic, bytes.begin, "applies another operation to");
    if (buffer.allowed.overwritten.empty()) return;
    if (touch.effect != Effect::store && overlap(bytes, buffer.allowed.overwritten)) {
      const bool unwritten =
          std::ranges::all_of(buffer.stores, [&](const Touch* store) { return comes_before(visit, *store); });
      object(certain && unwritten && touch.effect != Effect::atomic, bytes.begin, "reads", " before it is written");
    }
    if (touch.effect == Effect::store && certain) add(buffer.certain_stores, bytes);
  }

  void look_for_gaps() {
    for (auto& [position, buffer] : buffers_) {
      const Region& due = buffer.allowed.overwritten;
      if (due.empty() || subtract(due, region_of(buffer.certain_stores)).empty()) continue;
      buffer.doubtful = true;
      const Region gaps = subtract(due, region_of(buffer.possible_stores));
      if (gaps.empty() || stopped()) continue;
      const auto byte = static_cast<std::int64_t>(gaps.hull().begin);
      result_.mistake = {Mistake::Kind::declaration, position,
                         fmt::format("{} is not written by its owner", element_at(*buffer.argument, byte))};
    }
  }

  const Launch& launch_;
  bool cut_;
  Walker walker_;
  std::map<std::size_t, Buffer> buffers_;
  std::vector<Buffer*> of_argument_;
  std::function<void(const Visit&)> visit_ = [this](const Visit& visit) { look_at(visit); };
  Chunk chunk_;
  Sizes item_{};
  Inspection result_;
};

}  // namespace

Inspection inspect_corners(const KernelOutline& outline, const Launch& launch) {
  Positions all;
  for (const auto& [position, argument] : buffers_in(launch)) all.insert(position);
  const analysis::Tables none;
  Inspector inspector(outline, launch, none, all, most_rounds_of_a_corner);
  // A grid that is too large leaves the buffer at its end.
  for (const std::uint64_t layer : key_layers(launch)) inspector.walk_corners(layer);
  return std::move(inspector).finish(false, false);
}

Inspection inspect(const KernelOutline& outline, const Launch& launch, const analysis::Tables& tables,
                   const Positions& buffers, Layers layers) {
  Inspector inspector(outline, launch, tables, buffers, most_rounds_of_a_walk);
  const std::vector<std::uint64_t> keys = key_layers(launch);
  for (const std::uint64_t layer : keys) inspector.walk_corners(layer);
  const auto walk_key_layer = [&](std::uint64_t layer) {
    return inspector.walk_layer(layer, most_steps_of_key_layers);
  };
  if (!std::ranges::all_of(keys, walk_key_layer)) return std::move(inspector).finish(false, false);
  const std::uint64_t count = launch.range.layers();
  bool complete = layers == Layers::many || keys.size() == count;
  // Steps of the golden section spread evenly, however few there is time for.
  auto stride = static_cast<std::uint64_t>(0.618 * static_cast<double>(count));
  while (std::gcd(stride, count) != 1) ++stride;
  const std::uint64_t most_steps = inspector.steps() + most_steps_of_layers;
  for (std::uint64_t i = 0, layer = 0; i < count && complete; ++i, layer = (layer + stride) % count)
    complete = std::ranges::count(keys, layer) > 0 || inspector.walk_layer(layer, most_steps);
  return std::move(inspector).finish(true, complete);
}

std::uint64_t likely_slice(const KernelOutline& outline, const Launch& launch, std::size_t position) {
  const analysis::Tables none;
  Walker walker(outline, launch, none, touches_of(outline, launch, {first_alias(launch, position)}), 1);
  const NdRange& range = launch.range;
  const auto first_offset = [&](std::uint64_t further) {
    Sizes item{range.global[0] / 4, range.global[1] / 4, range.global[2] / 4};
    item[range.split] += further;
    std::optional<std::int64_t> found;
    walker.walk(item, walker.steps() + most_steps_of_a_corner, [&](const Visit& visit) {
      if (!found && visit.touch->parameter == position) found = visit.offset;
    });
    return static_cast<std::uint64_t>(found.value_or(0));
  };
  const std::uint64_t bytes = first_offset(1) - first_offset(0);
  const BufferArgument& argument = *buffer_at(launch, position);
  return bytes < argument.buffer.bytes ? bytes / argument.element_bytes : 0;
}

}  // namespace clsel::checks
