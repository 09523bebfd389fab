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

bool same_slices(const BufferArgument& a, const BufferArgument& b) {
  return a.slice == b.slice && a.group_slice == b.group_slice && a.halo == b.halo;
}

}  // namespace

Footprint footprint(const BufferArgument& argument, const NdRange& range, Chunk chunk) {
  const ByteRange bytes = argument.sliced() ? sliced_range(argument, range, chunk) : argument.buffer.whole();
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
  });
  return std::min(layers, launch.range.layers());
}

std::optional<std::string> why_whole(const Launch& launch) {
  const auto& arguments = launch.arguments;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const auto* written = std::get_if<BufferArgument>(&arguments[i]);
    if (written == nullptr || !written->writes()) continue;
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
