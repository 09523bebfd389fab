#include "model/launch.hpp"

#include <fmt/core.h>

#include <limits>

namespace clsel {
namespace {

constexpr std::uint64_t most = std::numeric_limits<std::uint64_t>::max();

std::uint64_t saturating_add(std::uint64_t a, std::uint64_t b) { return a > most - b ? most : a + b; }
std::uint64_t saturating_multiply(std::uint64_t a, std::uint64_t b) { return b != 0 && a > most / b ? most : a * b; }

ByteRange sliced_range(const BufferArgument& argument, const NdRange& range, Chunk chunk) {
  std::uint64_t first = chunk.first;
  std::uint64_t end = chunk.end();
  if (argument.slice != 0) {
    const std::uint32_t d = range.split;
    first = range.offset[d] + first * range.local[d];
    end = range.offset[d] + std::min(end * range.local[d], range.global[d]);
  }
  first -= std::min(first, argument.halo);
  end = saturating_add(end, argument.halo);
  const std::uint64_t unit = saturating_multiply(argument.slice + argument.group_slice, argument.element_bytes);
  const std::uint64_t bytes = argument.buffer.bytes;
  return {std::min(saturating_multiply(first, unit), bytes), std::min(saturating_multiply(end, unit), bytes)};
}

ByteRange band_range(const Band& band, Chunk chunk) {
  __extension__ using Wide = __int128;
  const Wide first = band.origin + Wide{band.stride} * chunk.first;
  const Wide last = first + Wide{band.stride} * (chunk.count - 1);
  const auto clip = [](Wide byte) { return static_cast<std::uint64_t>(std::clamp<Wide>(byte, 0, most)); };
  return {clip(std::min(first, last)), clip(std::max(first, last) + band.span)};
}

bool same_slices(const BufferArgument& a, const BufferArgument& b) {
  return a.slice == b.slice && a.group_slice == b.group_slice && a.halo == b.halo;
}

}  // namespace

std::size_t first_argument_with(const Launch& launch, BufferId buffer) {
  const auto has_it = [&](const Argument& argument) {
    const auto* own = std::get_if<BufferArgument>(&argument);
    return own != nullptr && own->buffer.id == buffer;
  };
  return static_cast<std::size_t>(std::ranges::find_if(launch.arguments, has_it) - launch.arguments.begin());
}

Footprint footprint(const BufferArgument& argument, const NdRange& range, Chunk chunk) {
  const ByteRange own = argument.band.stride != 0 ? band_range(argument.band, chunk)
                        : argument.sliced()       ? sliced_range(argument, range, chunk)
                                                  : argument.buffer.whole();
  ByteRange bytes = intersect(own, argument.bounds);
  if (bytes.empty()) bytes = {};
  const bool overwrites = argument.access == Access::write && argument.sliced();
  return {overwrites ? ByteRange{} : bytes, argument.writes() ? bytes : ByteRange{}};
}

ByteRange bytes_at_risk(const Launch& launch, const BufferArgument& argument, Chunk chunk) {
  const ByteRange writes = footprint(argument, launch.range, chunk).writes;
  bool needed = false;
  for_each_buffer(launch, [&](const BufferArgument& other) {
    if (other.buffer.id != argument.buffer.id) return;
    needed = needed || !intersect(footprint(other, launch.range, chunk).needs, writes).empty();
  });
  return needed ? writes : ByteRange{};
}

ByteRange reach(const Launch& launch, BufferId buffer, Chunk chunk) {
  ByteRange bytes;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (argument.buffer.id != buffer) return;
    const Footprint touched = footprint(argument, launch.range, chunk);
    bytes = hull(bytes, hull(touched.needs, touched.writes));
  });
  return bytes;
}

std::uint64_t edge_layers(const Launch& launch) {
  std::uint64_t layers = 0;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    const std::uint64_t slices_per_layer = argument.slice != 0 ? launch.range.local[launch.range.split] : 1;
    if (argument.halo > 0) layers = std::max(layers, (argument.halo - 1) / slices_per_layer + 1);
    const std::int64_t stride = std::abs(argument.band.stride);
    if (stride > 0 && argument.band.span > stride)
      layers = std::max(layers, static_cast<std::uint64_t>((argument.band.span - stride - 1) / (2 * stride) + 1));
  });
  return std::min(layers, launch.range.layers());
}

std::optional<std::string> why_whole(const Launch& launch) {
  if (!launch.obstacle.empty()) return launch.obstacle;
  const auto& arguments = launch.arguments;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const auto* written = std::get_if<BufferArgument>(&arguments[i]);
    if (written == nullptr || !written->writes() || written->access == Access::inferred) continue;
    if (written->access == Access::undeclared) return fmt::format("argument {} declares no access", i);
    if (written->shares_result() && written->buffer.bytes > most_reduced_bytes) {
      return fmt::format("argument {} is a reduction into more than {} MiB", i, most_reduced_bytes >> 20);
    }
    if (!written->sliced() && !written->reduces()) return fmt::format("argument {} is written and has no slice", i);
    for (std::size_t j = 0; j < arguments.size(); ++j) {
      const auto* other = std::get_if<BufferArgument>(&arguments[j]);
      if (other == nullptr || i == j || other->buffer.id != written->buffer.id) continue;
      if (written->reduces() || !same_slices(*written, *other)) {
        return fmt::format("arguments {} and {} are the same buffer, so chunks would touch each other's writes",
                           std::min(i, j), std::max(i, j));
      }
    }
  }
  if (launch.range.layers() == 1) return "it has one work-group along the split dimension";
  return std::nullopt;
}

}  // namespace clsel
