#pragma once

#include "api/choice.hpp"
#include "api/session.hpp"

namespace clsel {

/// Launches with their kernels and data, tied to no session. Their ids are positions in `kernels` and `buffers`.
struct Workload {
  std::vector<KernelSource> kernels;
  std::vector<std::span<std::byte>> buffers;
  std::vector<Launch> launches;
  std::map<std::size_t, std::uint64_t> distributed;  ///< The sizes of those buffers that have no bytes here.
};

/// The name under which its kernels are remembered.
std::string workload_name(const Workload& workload);

/// A workload in a session.
struct BoundWorkload {
  std::vector<BufferRef> buffers;
  std::vector<Launch> launches;
};

/// Turns the positions in a workload's launch into these buffers.
void rebind(Launch& launch, const std::vector<BufferRef>& buffers);

/// Builds the kernels and checks every launch, but runs nothing.
BoundWorkload bind(const Workload& workload, Session& session);

/// Without its declarations, so that a session that never infers runs it as a plain program would.
Workload undeclared(Workload workload);

enum class Copying : std::uint8_t { written, all };

/// The workload with private copies of buffers.
struct WorkloadCopy {
  explicit WorkloadCopy(Workload original, Copying copying = Copying::written);
  Workload workload;
  std::vector<std::shared_ptr<std::byte>> memory;
};

/// The kernel time of each of the workload's launches on one device, scaled up from a sample where the whole would
/// take longer than `patience_seconds`. The workload's buffers stay as they are, and the rates are stored.
std::vector<double> time_workload(Cluster& cluster, const Device& device, const Workload& workload,
                                  double patience_seconds);

/// Replaces T by the workload's time and T' by that for its bytes, on each device that may be selected. A device
/// that cannot run it has failed; if none can, this throws why.
void rank_on(const Workload& workload, Cluster& cluster, Survey& survey, const SelectionOptions& options);

}  // namespace clsel
