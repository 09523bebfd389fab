#pragma once

// What inference asks about a launch's arguments.

#include "analysis/infer.hpp"

namespace clsel {

/// Null unless the argument is a buffer.
const BufferArgument* buffer_at(const Launch& launch, std::size_t position);
/// The first argument that is the same buffer.
std::size_t first_alias(const Launch& launch, std::size_t position);
/// Whether the touch is in the buffer whose first argument is at `position`.
bool is_of(const Touch& touch, const Launch& launch, std::size_t position);
/// The arguments whose footprints are to be inferred. A buffer that has a declaration through one argument is left
/// alone in all.
std::vector<std::size_t> open_positions(const Launch& launch);
/// The path without the loops that every work-item leaves again.
Path decisive_steps(const Path& path);
/// Whether the kernel uses the result of an atomic.
bool draws_tickets(const KernelOutline& outline);

}  // namespace clsel
