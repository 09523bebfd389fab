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
  } else if (argument.sliced()) {
    text += fmt::format(" with {} {}{}", argument.slice != 0 ? "slice" : "group_slice",
                        argument.slice + argument.group_slice, unit);
  }
  if (argument.halo > 0) text += fmt::format("{} halo {}", argument.wrap ? "," : " and", argument.halo);
  return argument.wrap ? text + " and wrap" : text;
}

// Without halos.
std::vector<BufferArgument> slicings_of(const BufferArgument& given, const NdRange& range, std::uint64_t likely_slice) {
  const std::uint64_t elements = given.buffer.bytes / given.element_bytes;
  const std::uint64_t ids = range.offset[range.split] + range.global[range.split];
  std::vector<BufferArgument> all;
  const auto add = [&](std::uint64_t slice, std::uint64_t group_slice) {
    BufferArgument own = plainly(given, given.access);
    std::tie(own.slice, own.group_slice) = std::pair(slice, group_slice);
    if (own.sliced() && std::ranges::count(all, own) == 0) all.push_back(own);
  };
  if (given.rows.given() && given.halo == 0) all.push_back(given);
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
  const std::vector<BufferArgument> slicings = slicings_of(given, launch.range, likely_slice);
  for (const Access access : {given.access, Access::update}) {
    for (BufferArgument own : slicings) {
      own.access = access;
      if (!given.shares_result() && fits(own)) return own;
    }
    std::optional<BufferArgument> best;
    for (BufferArgument own : slicings) {
      own.access = access;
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
  return fmt::format("{} is declared {}, but {}; {}", subject, declaration_of(argument), mistake.deed,
                     right->access == Access::undeclared
                         ? "no slice fits, so declare nothing for it, and clsel infers its use"
                         : fmt::format("declare it {}{}", declaration_of(*right),
                                       right->access == Access::read && !right->sliced() ? " with no slice" : ""));
}

}  // namespace clsel::checks
