#include "model/words.hpp"

namespace clsel {
namespace {

constexpr std::uint64_t group_bytes = 4 * words_in_a_group;

void declare(BufferArgument& argument, Access access) {
  argument.access = access;
  argument.band = {static_cast<std::int64_t>(argument.bounds.begin), group_bytes, group_bytes};
}

}  // namespace

KernelSource words_source(std::string name) {
  return {.name = std::move(name), .label = "copies and fills", .builtin = Builtin::words};
}

Launch words_launch(KernelId kernel, BufferArgument target, Argument source) {
  declare(target, Access::write);
  if (auto* buffer = std::get_if<BufferArgument>(&source)) declare(*buffer, Access::read);
  const std::uint64_t groups = (target.bounds.size() + group_bytes - 1) / group_bytes;
  return {.kernel = kernel,
          .range = {1, {groups * words_in_a_group, 1, 1}, {words_in_a_group, 1, 1}},
          .arguments = {std::move(target), std::move(source)},
          .builtin = Builtin::words};
}

}  // namespace clsel
