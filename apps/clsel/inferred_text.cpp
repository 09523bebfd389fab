#include "command/inferred_text.hpp"

#include <fmt/core.h>

namespace clsel::command {
namespace {

std::string describe(const BufferArgument& piece, const std::string& name, std::uint32_t split) {
  if (piece.bounds.empty()) return fmt::format("does not touch \"{}\"", name);
  const auto elements = [&](auto bytes) {
    return static_cast<double>(bytes) / static_cast<double>(piece.element_bytes);
  };
  const std::string use = fmt::format("{} \"{}\"", piece.writes() ? "updates" : "reads", name);
  const std::string bounds = fmt::format("[{}, {})", elements(piece.bounds.begin), elements(piece.bounds.end));
  if (!piece.sliced()) return fmt::format("{}, elements {}", use, bounds);
  const Band& band = piece.band;
  return fmt::format("{}, elements [{}, {}) + {} i within {} in work-group i of dimension {}", use,
                     elements(band.origin), elements(band.origin + band.span), elements(band.stride), bounds, split);
}

}  // namespace

std::vector<std::string> describe_inferences(const Job& job) {
  std::vector<std::string> lines;
  for (const Launch& launch : job.workload.launches) {
    for (const BufferArgument& piece : launch.pieces) {
      lines.push_back(fmt::format(
          "inferred: {} {}", job.workload.kernels[static_cast<std::size_t>(launch.kernel)].name,
          describe(piece, job.buffers[static_cast<std::size_t>(piece.buffer.id)].name, launch.range.split)));
    }
  }
  return lines;
}

}  // namespace clsel::command
