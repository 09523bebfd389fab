#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/launch.hpp"

namespace clsel {

struct DeviceSummary {
  std::string id;
  std::string name;
  std::string host;
  std::int32_t rank = 0;
  std::uint64_t chunks = 0;  ///< Accepted ones, like `work_groups`.
  std::uint64_t work_groups = 0;
  double busy_seconds = 0;
  bool failed = false;
  std::string note;           ///< Why it failed or sat a launch out.
  std::uint64_t refills = 0;  ///< Chunks of tasks that went to a running kernel.
  CLSEL_FIELDS(id, name, host, rank, chunks, work_groups, busy_seconds, failed, note, refills)
};

constexpr const char* lone_device_reason = "only one device is selected";

struct CountedReason : Reason {
  std::uint64_t count = 0;  ///< Of launches.
  CLSEL_FIELDS(cause, count, argument, file, line, advice)
};

struct KernelSummary {
  std::uint64_t launches = 0;
  std::uint64_t launches_split = 0;
  std::uint64_t launches_merged = 0;  ///< Those of them whose stores were merged.
  std::string reason;                 ///< The first cause for the last launch that stayed on one device.
  std::vector<CountedReason> reasons;
  CLSEL_FIELDS(launches, launches_split, launches_merged, reason, reasons)
};

/// How far a full check has got with the declarations of the launches.
struct CheckSummary {
  std::uint64_t launches_proven = 0;
  std::uint64_t launches_tried = 0;               ///< In chunks, with the undeclared bytes poisoned.
  std::map<std::string, std::uint64_t> untested;  ///< Launches, by the kernel and the cause.
  std::uint64_t launches_refused = 0;
  CLSEL_FIELDS(launches_proven, launches_tried, untested, launches_refused)

  bool tested_any() const { return launches_proven + launches_tried > 0; }
};

/// What a run has done so far.
struct Summary {
  double seconds = 0;
  double predicted_seconds = 0;  ///< 0 when some launch had neither a trial nor a history to predict from.
  std::uint64_t bytes_moved = 0;
  std::uint64_t bytes_between_ranks = 0;  ///< Those of `bytes_moved` that never passed the head.
  std::uint64_t launches = 0;
  std::uint64_t launches_split = 0;
  std::uint64_t launches_replayed = 0;
  std::uint64_t checkpoints = 0;
  std::uint64_t checkpoint_bytes = 0;
  double checkpoint_seconds = 0;
  std::uint64_t spot_checks = 0;
  std::vector<DeviceSummary> devices;
  std::map<std::string, KernelSummary> kernels;
  CheckSummary check;
  CLSEL_FIELDS(seconds, predicted_seconds, bytes_moved, bytes_between_ranks, launches, launches_split,
               launches_replayed, checkpoints, checkpoint_bytes, checkpoint_seconds, spot_checks, devices, kernels,
               check)
};

/// Seconds since the device got the chunk.
struct Interval {
  double begin = 0;
  double end = 0;
  CLSEL_FIELDS(begin, end)

  double seconds() const { return end - begin; }
};

struct ChunkTiming {
  Interval upload;
  Interval kernel;
  Interval download;
  double compile_seconds = 0;    ///< Spent in the driver's compiler, just before `kernel`.
  double busy_seconds = 0;       ///< What the chunk costs the device in a stream of chunks, compiling apart.
  bool on_device_clock = false;  ///< `kernel` leaves out the cost of launching.
  CLSEL_FIELDS(upload, kernel, download, compile_seconds, busy_seconds, on_device_clock)
};

/// One chunk or transfer, for a trace. `sent` and `received` are on the head's clock.
struct TraceEntry {
  DeviceId device{};
  std::string kernel;  ///< Empty for a transfer.
  Chunk chunk;
  double sent = 0;
  double received = 0;
  std::uint64_t bytes_up = 0;
  std::uint64_t bytes_down = 0;
  ChunkTiming timing;
  Ticket task = 0;
  std::uint64_t batch = 0;
  bool after_runs = false;  ///< A transfer of what its batch has computed, and not of inputs.
};

}  // namespace clsel
