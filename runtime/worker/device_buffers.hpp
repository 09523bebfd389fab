#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "model/device.hpp"
#include "opencl/staging.hpp"
#include "worker/host_memory.hpp"

namespace clsel {

/// The buffers of one device, and the copies between them and the host. Thread-safe.
class DeviceBuffers {
 public:
  /// With `mirror`, nobody but this device uses the host memory, so it may always work there.
  DeviceBuffers(const cl::Context& context, const DeviceFacts& facts, HostMemory& host, bool mirror);

  /// 0 when the device cannot work in host memory.
  std::uint64_t in_place_alignment() const { return in_place_alignment_; }

  cl_mem get(BufferRef buffer, bool in_place);
  /// Returns when the bytes have arrived. One thread at a time for each direction.
  void copy(const std::vector<Extent>& extents, bool to_device);
  void forget(BufferId buffer);

 private:
  const cl::Context& context_;
  HostMemory& host_;
  cl::Queue up_queue_;
  cl::Queue down_queue_;
  std::uint64_t in_place_alignment_ = 0;
  bool always_in_place_ = false;
  std::mutex mutex_;
  std::map<std::pair<BufferId, bool>, cl::Owned<cl_mem>> buffers_;
  std::optional<CopyCrew> crew_;
  std::optional<Stager> up_stager_;
  std::optional<Stager> down_stager_;
};

}  // namespace clsel
