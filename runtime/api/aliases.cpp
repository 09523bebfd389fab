#include "api/aliases.hpp"

#include "model/error.hpp"

namespace clsel {
namespace {

ByteRange addresses_of(const std::byte* data, std::uint64_t bytes) {
  const auto begin = reinterpret_cast<std::uintptr_t>(data);
  return {begin, begin + bytes};
}

}  // namespace

std::optional<BufferId> Aliases::find(const std::byte* data, std::uint64_t bytes) const {
  const ByteRange addresses = addresses_of(data, bytes);
  for (const BufferId buffer : *by_address_.uniform({addresses.begin, addresses.begin + 1})) {
    if (buffers_.at(buffer).addresses == addresses) return buffer;
  }
  return std::nullopt;
}

std::set<BufferId> Aliases::add(BufferRef buffer, const std::byte* data) {
  const ByteRange addresses = addresses_of(data, buffer.bytes);
  buffers_[buffer.id] = {buffer, addresses};
  std::set<BufferId> others;
  by_address_.update(addresses, [&](ByteRange, std::set<BufferId>& there) {
    others.insert(there.begin(), there.end());
    there.insert(buffer.id);
  });
  for (const BufferId other : others) {
    pairs_[buffer.id][other] = {};
    pairs_[other][buffer.id] = {true, true};
  }
  return others;
}

void Aliases::remove(BufferId buffer) {
  const auto known = buffers_.extract(buffer);
  if (!known) return;
  by_address_.update(known.mapped().addresses, [&](ByteRange, std::set<BufferId>& there) { there.erase(buffer); });
  const auto own = pairs_.extract(buffer);
  if (!own) return;
  for (const auto& [other, use] : own.mapped()) {
    pairs_.at(other).erase(buffer);
    if (pairs_.at(other).empty()) pairs_.erase(other);
  }
}

Extent Aliases::shared(BufferId buffer, BufferId other) const {
  const Buffer& own = buffers_.at(buffer);
  const ByteRange both = intersect(own.addresses, buffers_.at(other).addresses);
  return {own.ref, {both.begin - own.addresses.begin, both.end - own.addresses.begin}};
}

// It counts as a write of both, so that nothing of either overtakes it.
HostTask Aliases::pass(BufferId from, BufferId to) {
  pairs_.at(from).at(to) = {};
  return {.accesses = {{shared(from, to), true, true}, {shared(to, from), false, true}}, .acquires = true};
}

void Aliases::refuse_overlap(std::span<const HostAccess> accesses) const {
  const auto addresses = [&](const HostAccess& access) {
    return shifted(access.extent.region, buffers_.at(access.extent.buffer.id).addresses.begin);
  };
  for (const HostAccess& access : accesses) {
    const auto pairs = pairs_.find(access.extent.buffer.id);
    for (const HostAccess& other : accesses) {
      if (access.writes && pairs != pairs_.end() && pairs->second.contains(other.extent.buffer.id) &&
          overlap(addresses(access), addresses(other))) {
        reject("two of its buffers overlap in memory, and it writes there; pass one buffer that covers both");
      }
    }
  }
}

std::vector<HostTask> Aliases::before(std::span<const HostAccess> accesses) {
  std::vector<HostTask> tasks;
  for (const bool marks : {false, true}) {
    for (const HostAccess& access : accesses) {
      const BufferId buffer = access.extent.buffer.id;
      const auto pairs = pairs_.find(buffer);
      if (pairs == pairs_.end()) continue;
      for (auto& [other, own] : pairs->second) {
        if (!overlap(access.extent.region, shared(buffer, other).region)) continue;
        const Use others = pairs_.at(other).at(buffer);
        if (marks) own = {true, own.written || access.writes};
        if (!marks && (others.written || (others.read && access.writes))) tasks.push_back(pass(other, buffer));
      }
    }
  }
  return tasks;
}

std::vector<HostTask> Aliases::before_removal(BufferId buffer) {
  std::vector<HostTask> tasks;
  const auto pairs = pairs_.find(buffer);
  if (pairs == pairs_.end()) return tasks;
  for (const auto& [other, own] : pairs->second) {
    if (own.written) tasks.push_back(pass(buffer, other));
  }
  return tasks;
}

}  // namespace clsel
