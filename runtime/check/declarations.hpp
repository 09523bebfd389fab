#pragma once

// What a launch declares, how that can be wrong, and what would be right.

#include <functional>
#include <map>
#include <optional>

#include "model/kernel.hpp"
#include "model/launch.hpp"

namespace clsel::checks {

/// What all arguments with one buffer allow a chunk.
struct Allowance {
  Region readable;
  Region writable;
  Region overwritten;  ///< It must write these, and gets nothing of what they held.
};

/// Buffers go by the position of their first argument.
using Buffers = std::map<std::size_t, const BufferArgument*>;

Buffers buffers_in(const Launch& launch);
Allowance allowance(const Launch& launch, BufferId buffer, Chunk chunk);
bool declares_anything(const Launch& launch);
/// Whether its declarations let it be cut. If not, only the footprints of the whole launch count.
bool may_be_cut(const Launch& launch);
/// Whether the buffer is written through one argument while another has a different slice of it.
bool is_passed_twice(const Launch& launch, BufferId buffer);

struct Mistake {
  enum class Kind : std::uint8_t { declaration, beyond_buffer, race };
  Kind kind = Kind::declaration;
  std::size_t position = 0;
  std::string deed;  ///< As in "work-item 7 reads element 9".
};

/// As in "element 9".
std::string element_at(const BufferArgument& argument, std::int64_t byte);

/// The narrowest declaration of the argument for which `is_right` holds, or none at all. It tries slices that divide
/// the buffer among the ids, and `likely_slice`.
BufferArgument right_declaration(const Launch& launch, std::size_t position, std::uint64_t likely_slice,
                                 const std::function<bool(const Launch&)>& is_right);

/// `right` is the argument's right declaration, if that is what is wrong.
std::string describe(const Mistake& mistake, const Launch& launch, const KernelSignature& signature,
                     const std::optional<BufferArgument>& right);

}  // namespace clsel::checks
