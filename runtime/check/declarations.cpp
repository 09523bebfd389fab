#include "check/declarations.hpp"

#include <fmt/core.h>

#include <set>

#include "analysis/launches.hpp"

namespace clsel::checks {
namespace {

BufferArgument plainly(const BufferArgument& argument, Access access) {
  return {argument.buffer, argument.type, argument.element_bytes, access};
}

std::string declaration_of(const BufferArgument& argument) {
  constexpr std::array accesses{"", "read", "write", "update", "sum", "min", "max"};
  std::string text = fmt::format("\"{}\"", accesses.at(static_cast<std::size_t>(argument.access)));
  const char* unit = argument.type == ElementType::opaque ? " bytes" : "";
  if (argument.rows.given()) {
    text += " with rows";
    if (argument.slice != 1)
      text += fmt::format(" and {} {}{}", argument.slice != 0 ? "slice" : "group_slice",
                          argument.slice + argument.group_slice, unit);
  } else if (argument.sliced()) {
    text += fmt::format(" with {} {}{}", argument.slice != 0 ? "slice" : "group_slice",
                        argument.slice + argument.group_slice, unit);
  }
  if (argument.halo > 0) text += fmt::format("{} halo {}", argument.wrap ? "," : " and", argument.halo);
  return argument.wrap ? text + " and wrap" : text;
}

BufferArgument with_rows_of(const BufferArgument& other, const BufferArgument& given) {
  BufferArgument own = plainly(given, given.access);
  LayerBounds bounds = *other.by_layer;
  for (ByteRange& entry : bounds.entries)
    entry = {entry.begin / other.element_bytes * own.element_bytes,
             entry.end / other.element_bytes * own.element_bytes};
  std::tie(own.slice, own.rows, own.by_layer) =
      std::tuple(1, other.rows, std::make_shared<const LayerBounds>(std::move(bounds)));
  return own;
}

// The grid may be what is wrong.
std::string doubt_about_grid(const BufferArgument& argument, const NdRange& range) {
  if (argument.slice == 0 || argument.rows.given()) return "";
  const std::uint64_t slices = argument.buffer.bytes / argument.element_bytes / argument.slice;
  const std::uint64_t ids = range.offset[range.split] + range.global[range.split];
  if (range.dimensions == 1 || (slices <= ids && ids < slices + range.local[range.split])) return "";
  return fmt::format(
      "it has {} such slices for {} ids of dimension {}, so correct the global size if that is wrong, or else ", slices,
      ids, range.split);
}

// Without halos.
std::vector<BufferArgument> slicings_of(const BufferArgument& given, const Launch& launch, std::uint64_t likely_slice) {
  const NdRange& range = launch.range;
  const std::uint64_t elements = given.buffer.bytes / given.element_bytes;
  const std::uint64_t ids = range.offset[range.split] + range.global[range.split];
  std::vector<BufferArgument> all;
  const auto add = [&](std::uint64_t slice, std::uint64_t group_slice) {
    BufferArgument own = plainly(given, given.access);
    std::tie(own.slice, own.group_slice) = std::pair(slice, group_slice);
    if (own.sliced() && std::ranges::count(all, own) == 0) all.push_back(own);
  };
  for_each_buffer(launch, [&](const BufferArgument& other) {
    if (other.rows.given() && other.halo == 0 && other.slice == 1 && (other.by_layer->step == 1 || !given.writes()))
      all.push_back(with_rows_of(other, given));
  });
  if (!given.rows.given()) add(given.slice, given.group_slice);
  add(likely_slice, 0);
  add(elements / ids, 0);
  add((elements + ids - 1) / ids, 0);
  add(0, elements / range.layers());
  return all;
}

// A halo of more than a quarter of the buffer saves nothing, and would excuse a wrong slice.
std::optional<BufferArgument> with_least_halo(BufferArgument own, std::uint64_t most,
                                              const std::function<bool(const BufferArgument&)>& fits) {
  const auto fits_with = [&](std::uint64_t halo) {
    own.halo = halo;
    return fits(own);
  };
  const std::uint64_t slices = own.buffer.bytes / own.element_bytes / (own.slice + own.group_slice);
  most = std::min(most, std::max<std::uint64_t>(slices / 4, 1));
  if (own.access != Access::read || own.rows.given() || most == 0 || !fits_with(most)) return std::nullopt;
  for (std::uint64_t least = 1; least < most;) {
    const std::uint64_t middle = std::min(2 * least, least + (most - least) / 2);
    fits_with(middle) ? most = middle : least = middle + 1;
  }
  own.halo = most;
  return own;
}

}  // namespace

Buffers buffers_in(const Launch& launch) {
  Buffers buffers;
  for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
    if (buffer_at(launch, i) != nullptr) buffers.emplace(first_alias(launch, i), buffer_at(launch, i));
  }
  return buffers;
}

Allowance allowance(const Launch& launch, BufferId buffer, Chunk chunk) {
  Region needs;
  Region writes;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (argument.buffer.id != buffer) return;
    const Footprint own = footprint(argument, launch.range, chunk);
    needs = unite(needs, own.needs);
    writes = unite(writes, own.writes);
  });
  return {unite(needs, writes), writes, subtract(writes, needs)};
}

bool declares_anything(const Launch& launch) {
  bool found = false;
  for_each_buffer(launch, [&](const BufferArgument& argument) { found |= argument.access != Access::undeclared; });
  return found;
}

bool may_be_cut(const Launch& launch) {
  Launch declared = launch;
  for (const std::size_t position : open_positions(launch))
    std::get<BufferArgument>(declared.arguments[position]).access = Access::inferred;
  return reasons_whole(declared).empty();
}

bool is_passed_twice(const Launch& launch, BufferId buffer) {
  std::set<std::array<std::uint64_t, 3>> slices;
  bool written = false;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (argument.buffer.id != buffer) return;
    slices.insert({argument.slice, argument.group_slice, argument.halo});
    written = written || (argument.writes() && argument.sliced());
  });
  return written && slices.size() > 1;
}

std::string element_at(const BufferArgument& argument, std::int64_t byte) {
  const auto size = static_cast<std::int64_t>(argument.element_bytes);
  return fmt::format("{} {}", argument.type == ElementType::opaque ? "byte" : "element",
                     byte / size - (byte % size < 0 ? 1 : 0));
}

BufferArgument right_declaration(const Launch& launch, std::size_t position, std::uint64_t likely_slice,
                                 const std::function<bool(const Launch&)>& is_right) {
  const BufferArgument& given = *buffer_at(launch, position);
  // A declaration that keeps the launch whole is right, but of no use.
  const bool cut = may_be_cut(launch);
  const auto fits = [&](const BufferArgument& own) {
    Launch changed = launch;
    changed.arguments[position] = own;
    return (!cut || may_be_cut(changed)) && is_right(changed);
  };
  const std::vector<BufferArgument> slicings = slicings_of(given, launch, likely_slice);
  for (const Access access : {given.access, Access::update}) {
    for (BufferArgument own : slicings) {
      own.access = access;
      if (!given.shares_result() && fits(own)) return own;
    }
    std::optional<BufferArgument> best;
    for (BufferArgument own : slicings) {
      own.access = access;
      if (own.group_slice != 0 && given.group_slice == 0) continue;
      for (const bool wrap : {false, true}) {
        own.wrap = wrap;
        if (auto found = with_least_halo(own, best ? best->halo - 1 : UINT64_MAX, fits)) best = std::move(found);
      }
    }
    if (best) return *best;
    if (access == Access::read && fits(plainly(given, access))) return plainly(given, access);
  }
  for (const Access access : {Access::sum, Access::min, Access::max}) {
    if (given.reduces() && fits(plainly(given, access))) return plainly(given, access);
  }
  return plainly(given, Access::undeclared);
}

std::string describe(const Mistake& mistake, const Launch& launch, const KernelSignature& signature,
                     const std::optional<BufferArgument>& right) {
  const BufferArgument& argument = *buffer_at(launch, mistake.position);
  const std::string& name = signature.parameters.at(mistake.position).name;
  const std::string subject = fmt::format("argument {}{}", mistake.position, name.empty() ? "" : " (" + name + ")");
  if (mistake.kind == Mistake::Kind::beyond_buffer) {
    return fmt::format("{} has {} {}, but {}; correct the global size or the buffer's, or guard the access", subject,
                       argument.buffer.bytes / argument.element_bytes,
                       argument.type == ElementType::opaque ? "bytes" : "elements", mistake.deed);
  }
  if (!right) {
    return fmt::format(
        "{} has the same buffer as another, and {}, which other work-groups change; write to a second buffer", subject,
        mistake.deed);
  }
  std::string advice = "declare it " + declaration_of(*right);
  if (right->access == Access::read && !right->sliced()) advice += " with no slice";
  if (argument.halo > 0 && right->halo == 0) advice += " and no halo";
  if (argument.rows.given() && !right->rows.given()) advice += " and no rows";
  if (right->access == Access::undeclared)
    advice = "declare nothing for it, since no slice fits; clsel then infers its use";
  return fmt::format("{} is declared {}, but {}; {}{}", subject, declaration_of(argument), mistake.deed,
                     doubt_about_grid(argument, launch.range), advice);
}

}  // namespace clsel::checks
