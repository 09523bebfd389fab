#pragma once

// How a launch's buffers fit into one device.

#include <functional>
#include <limits>

#include "protocol/instructions.hpp"

namespace clsel {

/// What a device offers a kernel.
struct MemoryBudget {
  std::uint64_t memory_bytes = 0;
  std::uint64_t budget_bytes = 0;  ///< Beyond this, streaming is preferred.
  std::uint64_t max_allocation_bytes = 0;
  bool shiftable = false;
  std::function<bool(BufferId)> in_place;
  std::function<ByteRange(BufferId)> kept;  ///< The window that a buffer has on the device now.
};

struct AllocationPlan {
  static constexpr std::uint64_t unlimited = std::numeric_limits<std::uint64_t>::max();

  /// One for each buffer. A passing one has the size of all its chunks under way, and an empty window in place
  /// stands for each chunk's own.
  std::vector<Place> places;
  std::uint64_t most_layers = unlimited;          ///< For a chunk within the home.
  std::uint64_t most_foreign_layers = unlimited;  ///< For any other.
  std::string refusal;                            ///< Why the launch does not fit at all.
};

/// Keeps whole buffers on the device if they fit, else the windows that `home` reaches, and else streams the slices
/// through it if the launch may be `cut` into chunks.
AllocationPlan plan_allocations(const Launch& launch, Chunk home, bool cut, const MemoryBudget& budget);

std::vector<Place> places_of(const AllocationPlan& plan, const Launch& launch, Chunk chunk);
/// The same, but all that the chunk writes is private to it.
std::vector<Place> private_places_of(const AllocationPlan& plan, const Launch& launch, Chunk chunk, bool shiftable);

}  // namespace clsel
