#include "engine/chores.hpp"

#include "model/reduce.hpp"

namespace clsel {

void deposit(const Deposit& chore, std::span<std::byte> buffer) {
  const std::span bytes = std::as_bytes(std::span(chore.bytes));
  const std::span into = buffer.subspan(chore.begin, bytes.size());
  if (chore.argument.shares_result()) return combine(into, bytes, chore.argument.type, chore.argument.access);
  std::copy_n(bytes.data(), bytes.size(), into.data());
}

}  // namespace clsel
