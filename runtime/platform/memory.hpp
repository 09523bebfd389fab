#pragma once

#include "model/launch.hpp"
#include "platform/context.hpp"

namespace clsel::icd {

/// A buffer or a sub-buffer. Its bytes lie in the head's memory, and the session learns of them at the first command.
struct Memory : Object<Memory, cl_mem, CL_INVALID_MEM_OBJECT> {
  struct Mapping {
    void* pointer;
    ByteRange range;
    bool writes;
  };

  Memory();
  ~Memory();

  /// Unlike `of`, it does not follow the pointer.
  static bool exists(cl_mem handle);

  /// These are for a command's action. Bytes count from this object's start.
  BufferArgument argument(Session& session, ByteRange range);
  Extent extent(Session& session, const Region& region);

  /// Whether some launch has had it.
  bool launched() const { return parent ? parent->launched() : in_launch.load(); }

  std::shared_ptr<Context> context;
  cl_mem_flags flags = 0;
  std::shared_ptr<Memory> parent;
  std::uint64_t origin = 0;  ///< In the parent.
  std::uint64_t size = 0;
  std::byte* data = nullptr;
  std::shared_ptr<std::byte> owned;
  std::atomic<bool> known = false;
  std::atomic<bool> in_launch = false;
  BufferRef buffer;  ///< Once it is known to the session.

  std::mutex mutex;  ///< For the rest.
  std::vector<Mapping> mappings;
  std::vector<std::pair<void(CL_CALLBACK*)(cl_mem, void*), void*>> destructors;
};

/// memcpy, on several threads if that pays.
void copy_bytes(void* to, const void* from, std::size_t bytes);

}  // namespace clsel::icd
