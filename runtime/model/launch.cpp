#include "model/launch.hpp"

#include <fmt/core.h>

#include <limits>
#include <tuple>

namespace clsel {
namespace {

constexpr std::uint64_t most = std::numeric_limits<std::uint64_t>::max();

std::uint64_t saturating_add(std::uint64_t a, std::uint64_t b) { return a > most - b ? most : a + b; }
std::uint64_t saturating_multiply(std::uint64_t a, std::uint64_t b) { return b != 0 && a > most / b ? most : a * b; }

Region sliced_region(const BufferArgument& argument, const NdRange& range, Chunk chunk) {
  const Chunk owners = owners_in(argument, range, chunk);
  const std::uint64_t unit = saturating_multiply(argument.slice + argument.group_slice, argument.element_bytes);
  const std::uint64_t bytes = argument.buffer.bytes;
  const std::uint64_t begin = saturating_multiply(owners.first, unit);
  const std::uint64_t end = saturating_multiply(owners.end(), unit);
  const std::uint64_t halo = saturating_multiply(argument.halo, unit);
  Region near(std::min(begin - std::min(begin, halo), bytes), std::min(saturating_add(end, halo), bytes));
  if (!argument.wrap || begin >= bytes) return near;
  const std::uint64_t before = std::min(halo - std::min(halo, begin), bytes);
  const std::uint64_t behind = std::min(halo - std::min(halo, bytes - std::min(end, bytes)), bytes);
  return unite(near, unite({0, behind}, {bytes - before, bytes}));
}

Region band_region(const Band& band, const NdRange& range, const GroupBox& box, ByteRange limits) {
  __extension__ using Wide = __int128;
  Wide origin = band.origin;
  Wide rows = band.rows;
  Wide left = 0;
  Wide right = band.span;
  for (const auto& [d, stride] : {std::pair(range.split, band.stride), {range.cross, band.cross_stride}}) {
    const Wide travel = Wide{std::abs(stride)} * (box.count[d] - 1);
    const Wide start = Wide{stride} * box.first[d] - (stride < 0 ? travel : 0);
    if (band.pitch != 0 && stride % band.pitch == 0) {
      origin += start;
      rows += travel / band.pitch;
    } else {
      left += start;
      right += start + travel;
    }
  }
  if (band.pitch != 0)
    std::tie(left, right) = std::pair(std::max<Wide>(left, band.left), std::min<Wide>(right, band.right));
  if (left >= right) return {};
  origin += left;
  const Wide width = right - left;
  const auto clip = [&](Wide byte) {
    return static_cast<std::uint64_t>(std::clamp<Wide>(byte, limits.begin, limits.end));
  };
  if (rows == 1 || width >= band.pitch) return {clip(origin), clip(origin + (rows - 1) * band.pitch + width)};

  const auto row = [&](Wide i) {
    return ByteRange{clip(origin + i * band.pitch), clip(origin + i * band.pitch + width)};
  };
  const Wide first = std::max<Wide>(0, (limits.begin - origin) / band.pitch);
  const Wide end = std::min<Wide>(rows, (limits.end - origin) / band.pitch + 1);
  if (first < end && row(first).size() == width && row(end - 1).size() == width) {
    return Region(StridedBox{row(first).begin, row(first).size(), static_cast<std::uint64_t>(band.pitch),
                             static_cast<std::uint64_t>(end - first)});
  }
  Region clipped;
  for (Wide i = first; i < end; ++i) clipped.append(row(i));
  return clipped;
}

bool same_slices(const BufferArgument& a, const BufferArgument& b) {
  return a.slice == b.slice && a.group_slice == b.group_slice && a.halo == b.halo && a.rows == b.rows;
}

}  // namespace

boost::container::small_vector<GroupBox, 3> group_boxes(const NdRange& range, Chunk chunk) {
  const std::uint64_t per_strip = range.groups(range.split);
  const auto start_of = [&](std::uint64_t strip) {
    const std::uint64_t all = range.groups(range.cross);
    return strip * (all / range.strips) + std::min(strip, all % range.strips);
  };
  boost::container::small_vector<GroupBox, 3> boxes;
  for (std::uint64_t layer = chunk.first; layer < chunk.end();) {
    GroupBox& box = boxes.emplace_back(GroupBox{{}, {range.groups(0), range.groups(1), range.groups(2)}});
    box.first[range.split] = layer % per_strip;
    box.count[range.split] = std::min(per_strip - layer % per_strip, chunk.end() - layer);
    const std::uint64_t strips = box.count[range.split] == per_strip ? (chunk.end() - layer) / per_strip : 1;
    if (range.strips > 1) {
      box.first[range.cross] = start_of(layer / per_strip);
      box.count[range.cross] = start_of(layer / per_strip + strips) - box.first[range.cross];
    }
    layer += strips * box.count[range.split];
  }
  return boxes;
}

std::uint64_t work_groups_in(const NdRange& range, Chunk chunk) {
  std::uint64_t groups = 0;
  for (const GroupBox& box : group_boxes(range, chunk)) groups += box.count[0] * box.count[1] * box.count[2];
  return groups;
}

Launch undeclared(Launch launch) {
  for (Argument& argument : launch.arguments) {
    if (auto* buffer = std::get_if<BufferArgument>(&argument))
      *buffer = {buffer->buffer, buffer->type, buffer->element_bytes};
  }
  return launch;
}

std::size_t first_argument_with(const Launch& launch, BufferId buffer) {
  const auto has_it = [&](const Argument& argument) {
    const auto* own = std::get_if<BufferArgument>(&argument);
    return own != nullptr && own->buffer.id == buffer;
  };
  return static_cast<std::size_t>(std::ranges::find_if(launch.arguments, has_it) - launch.arguments.begin());
}

Chunk owners_in(const BufferArgument& argument, const NdRange& range, Chunk chunk) {
  if (argument.group_slice != 0) return chunk;
  const std::uint32_t d = range.split;
  const std::uint64_t first = chunk.first * range.local[d];
  return {range.offset[d] + first, std::min(chunk.end() * range.local[d], range.global[d]) - first};
}

Footprint footprint(const BufferArgument& argument, const NdRange& range, Chunk chunk) {
  const ByteRange limits = intersect(argument.bounds, argument.buffer.whole());
  Region bytes;
  if (const LayerBounds* table = argument.by_layer.get()) {
    ByteRange all;
    for (std::uint64_t i = chunk.first / table->step; i * table->step < chunk.end(); ++i)
      all = hull(all, table->entries[i]);
    bytes = intersect(all, limits);
  } else if (argument.band.span != 0) {
    for (const GroupBox& box : group_boxes(range, chunk))
      bytes = unite(bytes, band_region(argument.band, range, box, limits));
  } else {
    bytes = argument.sliced() ? intersect(sliced_region(argument, range, chunk), limits) : limits;
  }
  const bool overwrites = argument.access == Access::write && argument.sliced();
  return {overwrites ? Region{} : bytes, argument.writes() ? bytes : Region{}};
}

ByteRange reach(const Launch& launch, BufferId buffer, Chunk chunk) {
  ByteRange bytes;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (argument.buffer.id != buffer) return;
    const Footprint touched = footprint(argument, launch.range, chunk);
    bytes = hull(bytes, hull(touched.needs.hull(), touched.writes.hull()));
  });
  return bytes;
}

std::uint64_t edge_layers(const Launch& launch) {
  std::uint64_t layers = 0;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    const std::uint64_t slices_per_layer = argument.slice != 0 ? launch.range.local[launch.range.split] : 1;
    if (argument.halo > 0) layers = std::max(layers, (argument.halo - 1) / slices_per_layer + 1);
    const Band& band = argument.band;
    const std::int64_t stride = std::abs(band.stride);
    const bool down = band.pitch != 0 && stride % band.pitch == 0;
    const std::int64_t span = down ? band.rows * band.pitch : band.span;
    if (stride > 0 && span > stride)
      layers = std::max(layers, static_cast<std::uint64_t>((span - stride - 1) / (2 * stride) + 1));
  });
  return launch.range.strips > 1 ? 0 : std::min(layers, launch.range.layers());
}

bool is_private(const Launch& launch, BufferId buffer) {
  bool found = false;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    found = found ||
            (argument.buffer.id == buffer && (argument.shares_result() || (launch.speculative && argument.writes())));
  });
  return found;
}

bool has_merges(const Launch& launch) { return std::ranges::any_of(launch.pieces, &BufferArgument::merges); }

bool uses_distributed(const Launch& launch) {
  bool found = false;
  for_each_buffer(launch, [&](const BufferArgument& argument) { found = found || argument.buffer.distributed(); });
  return found;
}

std::vector<Reason> reasons_whole(const Launch& launch) {
  std::vector<Reason> reasons = launch.findings ? launch.findings->obstacles : std::vector<Reason>{};
  const bool explained = !reasons.empty();
  const auto& arguments = launch.arguments;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const auto add = [&](std::string_view cause, const char* advice) {
      reasons.push_back({fmt::format("argument {} {}", i, cause), advice, static_cast<std::int32_t>(i)});
    };
    const auto* written = std::get_if<BufferArgument>(&arguments[i]);
    if (written == nullptr || !written->writes() || written->access == Access::inferred) continue;
    if (written->access == Access::undeclared) {
      if (!explained) add("declares no access", "declare it, or declare nothing for its buffer");
      continue;
    }
    if (written->shares_result() && written->buffer.bytes > most_reduced_bytes)
      add(fmt::format("is a reduction into more than {} MiB", most_reduced_bytes >> 20),
          "reduce into a smaller buffer");
    if (!written->sliced() && !written->reduces())
      add("is written and has no slice", "give it a slice, or leave out its access");
    for (std::size_t j = 0; j < arguments.size(); ++j) {
      const auto* other = std::get_if<BufferArgument>(&arguments[j]);
      if (other == nullptr || i == j || other->buffer.id != written->buffer.id) continue;
      if (!written->reduces() && same_slices(*written, *other)) continue;
      const Reason twice{
          fmt::format("arguments {} and {} are the same buffer, so chunks would touch each other's writes",
                      std::min(i, j), std::max(i, j)),
          "write to a second buffer", static_cast<std::int32_t>(std::min(i, j))};
      if (std::ranges::count(reasons, twice) == 0) reasons.push_back(twice);
    }
  }
  // Inference would have chosen the dimension.
  const bool has_others = launch.any_split && explained && launch.range.groups(0) * launch.range.groups(1) > 1;
  if (launch.range.layers() == 1 && !has_others)
    reasons.push_back({"it has one work-group along the split dimension", "use more or smaller work-groups"});
  return reasons;
}

}  // namespace clsel
