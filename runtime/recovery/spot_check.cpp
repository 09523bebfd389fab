#include "recovery/spot_check.hpp"

#include <fmt/core.h>

#include "model/compare.hpp"

namespace clsel {
namespace {

std::string differences(const Launch& launch, const std::vector<std::string>& a, const std::vector<std::string>& b,
                        double tolerance) {
  std::string first;
  std::size_t written = 0;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (!argument.writes() || !first.empty()) return;
    const ElementType type = argument.type == ElementType::opaque ? ElementType::uint8 : argument.type;
    if (const auto found =
            difference(type, std::as_bytes(std::span(a[written])), std::as_bytes(std::span(b[written])), tolerance))
      first = fmt::format("in a chunk of argument {}, {}", first_argument_with(launch, argument.buffer.id), *found);
    ++written;
  });
  return first;
}

}  // namespace

std::vector<std::string> written_bytes(const Launch& launch, Chunk chunk, const std::vector<Place>& places,
                                       const std::vector<std::string>& partials) {
  std::vector<std::string> written;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (!argument.writes()) return;
    const auto place = places.begin() + static_cast<std::ptrdiff_t>(position_of(places, argument.buffer.id));
    const std::string& partial = partials[static_cast<std::size_t>(
        std::ranges::count(places.begin(), place, Residence::partial, &Place::residence))];
    const Region region = footprint(argument, launch.range, chunk).writes;
    written.push_back(pack(reinterpret_cast<const std::byte*>(partial.data()) - place->window.begin, region));
  });
  return written;
}

bool SpotCheck::complete() const {
  return std::ranges::all_of(votes, [](const auto& vote) { return vote.second.has_value(); });
}

SpotCheck::Verdict SpotCheck::judge(const Launch& launch, double tolerance) const {
  const auto between = [&](std::size_t a, std::size_t b) {
    return differences(launch, votes.at(a).value(), votes.at(b).value(), tolerance);
  };
  std::vector<std::size_t> witnesses;
  for (const auto& [slot, vote] : votes) {
    if (slot != owner) witnesses.push_back(slot);
  }
  if (witnesses.empty()) return {};
  const std::string first = between(owner, witnesses[0]);
  if (witnesses.size() == 1) return {first.empty(), std::nullopt, first};
  const std::string second = between(owner, witnesses[1]);
  if (first.empty()) return {true, second.empty() ? std::nullopt : std::optional(witnesses[1]), second};
  if (second.empty()) return {true, witnesses[0], first};
  return between(witnesses[0], witnesses[1]).empty() ? Verdict{true, owner, first}
                                                     : Verdict{false, std::nullopt, first};
}

}  // namespace clsel
