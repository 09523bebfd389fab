#pragma once

#include "model/launch.hpp"
#include "platform/box.hpp"
#include "platform/context.hpp"

namespace clsel::icd {

constexpr cl_mem_flags kernel_flags = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;

/// The bytes from one row of an image to the next, and from one slice.
struct Pitches {
  std::size_t row = 0;
  std::size_t slice = 0;
};

/// A buffer, a sub-buffer or an image. Its bytes lie in the head's memory, and the session learns of them at the first
/// command.
struct Memory : ListedObject<Memory, cl_mem, CL_INVALID_MEM_OBJECT> {
  struct Mapping {
    void* pointer;
    Box box;
    Box seen;  ///< As in `map_box`.
    bool writes;
  };

  ~Memory();

  /// These are for a command's action. Bytes count from this object's start.
  BufferArgument argument(Session& session, ByteRange range);
  Extent extent(Session& session, const Region& region);

  /// Whether some launch has had it.
  bool launched() const { return parent ? parent->launched() : in_launch.load(); }

  std::shared_ptr<Context> context;
  cl_mem_flags flags = 0;
  std::vector<cl_ulong> properties;
  std::shared_ptr<Memory> parent;  ///< Of a sub-buffer, or of an image that lies in a buffer.
  std::uint64_t origin = 0;        ///< In the parent.
  std::uint64_t size = 0;
  std::byte* data = nullptr;
  std::shared_ptr<std::byte> owned;
  bool has_contents = false;  ///< From its start.
  std::shared_ptr<const ImageShape> image;
  void* host = nullptr;  ///< The program's own copy of an image, which is in step only while it is mapped.
  Pitches host_pitches;
  std::atomic<bool> known = false;
  std::atomic<bool> in_launch = false;
  BufferRef buffer;  ///< Once it is known to the session.

  std::mutex mutex;  ///< For the rest.
  std::vector<Mapping> mappings;
  std::vector<std::pair<void(CL_CALLBACK*)(cl_mem, void*), void*>> destructors;
};

/// Checks what all kinds have in common. It has no bytes yet.
std::shared_ptr<Memory> new_memory(cl_context context, const cl_mem_properties* properties, cl_mem_flags flags,
                                   const void* host);
/// Lets `view` stand for the parent's bytes from `origin` on. It may narrow what the parent's flags allow.
void make_view(Memory& view, Memory& parent, cl_mem_flags flags, std::uint64_t origin);

/// memcpy, on several threads if that pays.
void copy_bytes(void* to, const void* from, std::size_t bytes);

}  // namespace clsel::icd
