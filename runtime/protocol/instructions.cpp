#include "protocol/instructions.hpp"

#include <cstring>

#include "model/changes.hpp"
#include "model/reduce.hpp"

namespace clsel {

std::string scalars_of(const Launch& launch) {
  std::string bytes;
  for (const Argument& argument : launch.arguments) {
    if (const auto* scalar = std::get_if<ScalarArgument>(&argument)) bytes += scalar->bytes;
  }
  return bytes;
}

std::string pack(const std::byte* buffer, const Region& region) {
  std::string packed;
  packed.reserve(region.size());
  region.for_each_range(
      [&](ByteRange range) { packed.append(reinterpret_cast<const char*>(buffer) + range.begin, range.size()); });
  return packed;
}

void unpack(const std::byte* packed, std::byte* buffer, const Region& region) {
  region.for_each_range([&](ByteRange range) {
    std::memcpy(buffer + range.begin, packed, range.size());
    packed += range.size();
  });
}

void deposit(const Deposit& result, std::byte* buffer) {
  const std::span bytes = std::as_bytes(std::span(result.bytes));
  for (const auto& [layer, changes] : result.changes)
    apply_changes(changes, result.argument.unit, result.argument.bounds, buffer + result.argument.bounds.begin);
  if (result.argument.merges()) return;
  if (!result.argument.shares_result()) return unpack(bytes.data(), buffer, result.region);
  combine({buffer + result.region.hull().begin, bytes.size()}, bytes, result.argument.type, result.argument.access);
}

}  // namespace clsel
