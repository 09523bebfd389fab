#pragma once

// Copies and fills of 32-bit words as launches, so that bytes that are on the devices stay there. The drivers' own
// commands do the work, and nothing is compiled.

#include "model/kernel.hpp"
#include "model/launch.hpp"

namespace clsel {

/// A work-group stands for so many words.
constexpr std::uint64_t words_in_a_group = 128;

/// `name` is what summaries call it.
KernelSource words_source(std::string name);

/// The arguments are the target, and the source or the word. A buffer's `bounds` are its bytes.
Launch words_launch(KernelId kernel, BufferArgument target, Argument source);

}  // namespace clsel
