#include "recovery/spot_check.hpp"

#include <fmt/core.h>

#include "model/changes.hpp"
#include "model/compare.hpp"

namespace clsel {
namespace {

// The changes of a merge are put on zeros.
std::string comparable(const BufferArgument& argument, const std::string& partial, ByteRange written) {
  if (!argument.merges()) return partial;
  std::string bytes(written.size(), '\0');
  apply_changes(partial, argument.unit, written, reinterpret_cast<std::byte*>(bytes.data()));
  return bytes;
}

std::string differences(const Launch& launch, Chunk chunk, const Finished& one, const Finished& other,
                        double tolerance) {
  std::string first;
  std::size_t written = 0;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (!argument.writes() || !first.empty()) return;
    const bool whole_elements = !argument.merges() || argument.unit == argument.element_bytes;
    const ElementType type =
        argument.type == ElementType::opaque || !whole_elements ? ElementType::uint8 : argument.type;
    const ByteRange bytes = footprint(argument, launch.range, chunk).writes.hull();
    const std::string a = comparable(argument, one.partials[written], bytes);
    const std::string b = comparable(argument, other.partials[written], bytes);
    if (const auto found = difference(type, std::as_bytes(std::span(a)), std::as_bytes(std::span(b)), tolerance))
      first = fmt::format("in a chunk of argument {}, {}", first_argument_with(launch, argument.buffer.id), *found);
    ++written;
  });
  return first;
}

}  // namespace

bool SpotCheck::complete() const {
  return std::ranges::all_of(votes, [](const auto& vote) { return vote.second.has_value(); });
}

SpotCheck::Verdict SpotCheck::judge(const Launch& launch, double tolerance) const {
  const auto between = [&](std::size_t a, std::size_t b) {
    return differences(launch, chunk, votes.at(a).value(), votes.at(b).value(), tolerance);
  };
  std::vector<std::size_t> others;
  for (const auto& [slot, vote] : votes) {
    if (slot != owner) others.push_back(slot);
  }
  if (others.empty()) return {};
  const std::string first = between(owner, others[0]);
  if (others.size() == 1) return {first.empty(), std::nullopt, first};
  const std::string second = between(owner, others[1]);
  if (first.empty()) return {true, second.empty() ? std::nullopt : std::optional(others[1]), second};
  if (second.empty()) return {true, others[0], first};
  return between(others[0], others[1]).empty() ? Verdict{true, owner, first} : Verdict{false, std::nullopt, first};
}

}  // namespace clsel
