#pragma once

#include <map>
#include <mutex>

#include "executor/bound_run.hpp"
#include "executor/host_memory.hpp"
#include "opencl/images.hpp"

namespace clsel {

/// An OpenCL buffer that holds a window of one of clsel's.
struct Allocation {
  cl::Owned<cl_mem> memory;
  std::uint64_t capacity = 0;
  ByteRange window;
  const std::byte* host = nullptr;  ///< The host memory that it wraps, if it is in place.
  std::map<std::pair<std::uint64_t, std::uint64_t>, cl::Owned<cl_mem>> parts;
  std::map<std::pair<std::uint64_t, ImageShape>, cl::Image> images;  ///< By their first byte too.

  /// A sub-buffer. The range counts from the window's start.
  cl_mem part(ByteRange range);
  /// What a kernel gets for an image argument. It has storage of its own.
  const cl::Image& image(const BufferArgument& argument);
};

/// What a chunk works on: an allocation for each place, in their order.
using Views = boost::container::small_vector<std::shared_ptr<Allocation>, 6>;

/// The allocations of one device. Thread-safe.
class DeviceBuffers {
 public:
  DeviceBuffers(const cl::Context& context, HostMemory& host)
      : context_(context), queue_(context.queue()), host_(host) {}

  /// Allocates on first use. An allocation for one chunk is used again once nobody holds it.
  std::shared_ptr<Allocation> open(const Place& place);
  Views open(const std::vector<Place>& places);
  /// It must have been opened.
  std::shared_ptr<Allocation> resident(BufferId buffer);
  void forget(BufferId buffer);

 private:
  struct Allocations {
    std::shared_ptr<Allocation> resident;
    std::shared_ptr<Allocation> in_place;
    std::vector<std::unique_ptr<Allocation>> spare;
  };

  std::unique_ptr<Allocation> allocate(ByteRange window, std::byte* host) const;
  std::shared_ptr<Allocation> borrow(const Place& place);

  const cl::Context& context_;
  cl::Queue queue_;
  HostMemory& host_;
  std::mutex mutex_;
  std::map<BufferId, Allocations> buffers_;
};

/// The alignment at which a device works directly in host memory, or 0 if it keeps a copy of its own.
std::uint64_t find_in_place_alignment(const cl::Context& context);

}  // namespace clsel
