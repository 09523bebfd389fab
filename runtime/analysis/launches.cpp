// All of inference that needs no addresses.

#include "analysis/launches.hpp"

#include <algorithm>
#include <array>

namespace clsel {

const BufferArgument* buffer_at(const Launch& launch, std::size_t position) {
  return std::get_if<BufferArgument>(&launch.arguments.at(position));
}

std::size_t first_alias(const Launch& launch, std::size_t position) {
  return first_argument_with(launch, buffer_at(launch, position)->buffer.id);
}

bool is_of(const Touch& touch, const Launch& launch, std::size_t position) {
  return buffer_at(launch, touch.parameter) != nullptr && first_alias(launch, touch.parameter) == position;
}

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

Path decisive_steps(const Path& path) {
  Path decisive;
  for (const Step step : path) {
    if (step.kind != Step::Kind::after_loop) decisive.push_back(step);
    if (step.kind == Step::Kind::after_loop)
      decisive.erase(std::ranges::find(decisive, Step{Step::Kind::loop, step.subject}), decisive.end());
  }
  return decisive;
}

bool draws_tickets(const KernelOutline& outline) {
  return std::ranges::count(outline.touches, Effect::atomic, &Touch::effect) > 0;
}

bool needs_inference(const Launch& launch) {
  bool needs = false;
  for_each_buffer(launch,
                  [&](const BufferArgument& argument) { needs = needs || argument.access == Access::undeclared; });
  return needs;
}

Inferred infer_coarsely(const KernelOutline& outline, const Launch& launch) {
  const auto unpromising = [](bool tickets) {
    return std::make_shared<const Launch::Findings>(
        Launch::Findings{.obstacles = {{unpromising_reason}}, .coarse = true, .draws_tickets = tickets});
  };
  static const std::array findings{unpromising(false), unpromising(true)};
  Inferred coarse{.split = launch.range.split, .findings = findings[draws_tickets(outline) ? 1 : 0]};
  if (!outline.obstacles.empty()) return coarse;
  coarse.positions = open_positions(launch);
  for (const std::size_t position : coarse.positions) {
    const auto writes = [&](const Touch& touch) { return touch.writes() && touch.parameter == position; };
    coarse.pieces.push_back({position, std::ranges::any_of(outline.touches, writes) ? Access::update : Access::read,
                             buffer_at(launch, position)->bounds});
  }
  return coarse;
}

std::string inference_key(const KernelOutline& outline, const Launch& launch) {
  std::string key;
  const auto put = [&](auto... numbers) { (key.append(reinterpret_cast<const char*>(&numbers), sizeof numbers), ...); };
  std::apply(put, launch.range.fields());
  put(launch.any_split);
  for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
    put(launch.arguments[i].index());
    const BufferArgument* argument = buffer_at(launch, i);
    if (argument == nullptr) continue;
    put(first_alias(launch, i), argument->buffer.bytes, argument->bounds, argument->access, argument->sliced());
    if (argument->image) put(argument->image->numbers());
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
  launch.range.cross = inferred.cross;
  launch.range.strips = inferred.strips;
  launch.findings = inferred.findings;
  for (const Inferred::Piece& piece : inferred.pieces) {
    BufferArgument& argument = launch.pieces.emplace_back(*buffer_at(launch, piece.position));
    argument.access = piece.access;
    argument.unit = piece.unit;
    argument.by_layer = piece.by_layer;
    if (argument.reduces()) argument.type = piece.type;
    launch.speculative = launch.speculative || piece.access == Access::exclusive;
    argument.bounds = piece.bounds;
    argument.band = piece.band;
  }
  for (const std::size_t position : inferred.positions)
    std::get<BufferArgument>(launch.arguments[position]).access = Access::inferred;
}

}  // namespace clsel
