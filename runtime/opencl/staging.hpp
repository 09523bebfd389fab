#pragma once

#include <array>
#include <span>

#include "opencl/events.hpp"
#include "opencl/parallel_memcpy.hpp"

namespace clsel {

struct Copy {
  cl_mem buffer = nullptr;
  std::size_t offset = 0;
  std::size_t bytes = 0;
  std::byte* host = nullptr;
  std::size_t rows = 1;  ///< Of `bytes` each, which start `pitch` apart on both sides.
  std::size_t pitch = 0;
};

/// Both return at once. The second flushes the queue.
void enqueue_copy(const cl::Queue& queue, const Copy& copy, bool to_device, cl_event* event);
cl::Owned<cl_event> start_copy(const cl::Queue& queue, const Copy& copy, bool to_device);

/// Moves ordinary memory to or from a device through a ring of pinned slabs: the bus works on one slab while the crew
/// fills or empties another. A driver stages with one thread, and serialises small copies from several.
class Stager {
 public:
  Stager(const cl::Context& context, ParallelMemcpy& crew, std::size_t slab_bytes);

  /// Both return when all copies are complete. One thread at a time may call them.
  void upload(std::span<const Copy> copies);
  void download(std::span<const Copy> copies);

 private:
  static constexpr std::size_t slab_count = 3;

  std::byte* slab(std::size_t piece) const;
  void start(const Copy& piece, std::size_t position, bool to_device);
  void wait_for_slab(std::size_t piece);

  ParallelMemcpy& crew_;
  std::size_t slab_bytes_;
  cl::Queue queue_;
  cl::PinnedMemory pinned_;
  std::array<cl::Owned<cl_event>, slab_count> transfers_;
};

}  // namespace clsel
