#include "command/inferred_text.hpp"

#include <fmt/core.h>

namespace clsel::command {
namespace {

const char* verb_for(Access access) {
  switch (access) {
    case Access::read: return "reads";
    case Access::write: return "overwrites";
    case Access::update: return "updates";
    case Access::merge: return "merges its stores into";
    case Access::exclusive: return "speculates that only one chunk changes";
    default: return "reduces into";
  }
}

std::string describe(const BufferArgument& piece, const std::string& name, const NdRange& range) {
  if (piece.bounds.empty()) return fmt::format("does not touch \"{}\"", name);
  const auto elements = [&](auto bytes) {
    return static_cast<double>(bytes) / static_cast<double>(piece.element_bytes);
  };
  const std::string use = fmt::format("{} \"{}\"", verb_for(piece.access), name);
  const std::string bounds = fmt::format("[{}, {})", elements(piece.bounds.begin), elements(piece.bounds.end));
  const Band& band = piece.band;
  if (piece.by_layer)
    return fmt::format("{}, the elements within {} that its tables give each work-group", use, bounds);
  if (band.span == 0) return fmt::format("{}, elements {}", use, bounds);
  std::string text =
      fmt::format("{}, elements [{}, {})", use, elements(band.origin), elements(band.origin + band.span));
  if (band.stride != 0) text += fmt::format(" + {} i", elements(band.stride));
  if (band.cross_stride != 0) text += fmt::format(" + {} j", elements(band.cross_stride));
  if (band.rows > 1) text += fmt::format(" of {} rows {} apart", band.rows, elements(band.pitch));
  text += " within " + bounds;
  if (band.stride != 0) text += fmt::format(" in work-group i of dimension {}", range.split);
  if (band.cross_stride != 0)
    text += fmt::format(" {} j of dimension {}", band.stride != 0 ? "and" : "in work-group", range.cross);
  return text;
}

}  // namespace

std::vector<std::string> describe_inferences(const Job& job) {
  std::vector<std::string> lines;
  for (const Launch& launch : job.workload.launches) {
    for (const BufferArgument& piece : launch.pieces) {
      lines.push_back(
          fmt::format("inferred: {} {}", job.workload.kernels[static_cast<std::size_t>(launch.kernel)].name,
                      describe(piece, job.buffers[static_cast<std::size_t>(piece.buffer.id)].name, launch.range)));
    }
    for (const Reason& risk : launch.speculative ? launch.findings->risks : std::vector<Reason>{}) {
      lines.push_back(fmt::format("inferred: {} gains nothing from further devices if {}",
                                  job.workload.kernels[static_cast<std::size_t>(launch.kernel)].name,
                                  clsel::describe(risk)));
    }
  }
  return lines;
}

}  // namespace clsel::command
