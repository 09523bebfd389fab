#pragma once

// What the transfers of buffers and of images share.

#include "platform/memory.hpp"

namespace clsel::icd {

using MemoryPtr = std::shared_ptr<Memory>;

/// A buffer or an image of the queue's context.
MemoryPtr memory_for(const Queue& queue, cl_mem handle);
MemoryPtr buffer_for(const Queue& queue, cl_mem handle);

void copy_rows(void* to, const Box& target, const void* from, const Box& source);

/// These queue a command. The box after `host` counts from that pointer.
void read_box(Queue& queue, cl_command_type type, const MemoryPtr& memory, bool blocking, const Box& source, void* host,
              const Box& target, const Waits& waits);
void write_box(Queue& queue, cl_command_type type, const MemoryPtr& memory, bool blocking, const Box& target,
               const void* host, const Box& source, const Waits& waits);
void copy_box(Queue& queue, cl_command_type type, const MemoryPtr& from, const Box& source, const MemoryPtr& to,
              const Box& target, const Waits& waits);
/// The program sees the bytes of `box` at `seen`, which differs only for an image that has a `host`.
void* map_box(Queue& queue, cl_command_type type, const MemoryPtr& memory, bool blocking, cl_map_flags flags,
              const Box& box, const Box& seen, const Waits& waits);

/// Of the program's memory that holds `size` pixels, from the pitches that it has stated.
Pitches pitches_for(const ImageShape& shape, const Sizes& size, std::size_t row, std::size_t slice,
                    cl_int invalid = CL_INVALID_VALUE);
/// The reverse.
Pitches stated(const ImageShape& shape, Pitches pitches);
/// Without pitches, in the image's own bytes.
Box pixels_in(const ImageShape& shape, Sizes origin, Sizes size, Pitches pitches = {});

}  // namespace clsel::icd
