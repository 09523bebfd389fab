#pragma once

#include <string>
#include <variant>
#include <vector>

#include "model/device.hpp"
#include "model/kernel.hpp"
#include "model/launch.hpp"

namespace clsel {

// Commands, from the head to a worker. A worker starts them in order and answers each but Forget with one event.

struct Build {
  KernelId kernel{};
  KernelSource source;
  CLSEL_FIELDS(kernel, source)
};

/// Upload, run one chunk, download.
struct Run {
  AttemptId attempt{};
  Launch launch;
  Chunk chunk;
  std::vector<BufferId> in_place;  ///< Buffers that the kernel uses where they lie in the head's memory.
  std::vector<Extent> uploads;
  std::vector<Extent> downloads;
  std::vector<Extent> guarded;  ///< In-place inputs that must be as before if the attempt fails.
  CLSEL_FIELDS(attempt, launch, chunk, in_place, uploads, downloads, guarded)
};

/// Copy accepted results to the head.
struct Fetch {
  std::vector<Extent> downloads;
  CLSEL_FIELDS(downloads)
};

struct Forget {
  std::variant<BufferId, KernelId> what;
  CLSEL_FIELDS(what)
};

using Command = std::variant<Build, Run, Fetch, Forget>;

// Events, from a worker to the head.

struct Built {
  KernelId kernel{};
  std::string error;  ///< Empty when the kernel was built.
  KernelSignature signature;
  /// The device can work in its process's memory at addresses with this alignment. 0 if it cannot.
  std::uint64_t in_place_alignment = 0;
  bool device_failed = false;  ///< The device is at fault for `error`, not the source.
  CLSEL_FIELDS(kernel, error, signature, in_place_alignment, device_failed)
};

/// Seconds since the worker got the command.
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
  double compile_seconds = 0;  ///< Spent in the driver's compiler, just before `kernel`.
  double busy_seconds = 0;     ///< What the chunk costs the device in a stream of chunks, compiling apart.
  CLSEL_FIELDS(upload, kernel, download, compile_seconds, busy_seconds)
};

struct Finished {
  AttemptId attempt{};
  ChunkTiming timing;
  std::vector<Extent> downloads;
  CLSEL_FIELDS(attempt, timing, downloads)
};

struct Fetched {
  std::vector<Extent> downloads;
  CLSEL_FIELDS(downloads)
};

/// A Run or a Fetch went wrong. The worker then fails all later ones without starting them.
struct Failed {
  AttemptId attempt{};  ///< Zero for a Fetch.
  std::string error;
  bool bad_input = false;   ///< The launch is at fault, not the device.
  bool wrote_head = false;  ///< The head's memory may hold part of the attempt's results.
  CLSEL_FIELDS(attempt, error, bad_input, wrote_head)
};

using Event = std::variant<Built, Finished, Fetched, Failed>;

// Between the head and a rank or a child process.

struct ListDevices {
  std::string driver;  ///< For a child process: the one driver to open.
  CLSEL_FIELDS(driver)
};

struct ProbeDevice {
  DeviceFacts device;
  ProbeDepth depth = ProbeDepth::quick;
  bool use_stored = true;
  double budget_seconds = 0;  ///< 0 forbids measuring.
  CLSEL_FIELDS(device, depth, use_stored, budget_seconds)
};

/// Followed by `bytes` bytes. The answer is an Echo without bytes that carries their checksum.
struct Echo {
  std::uint64_t bytes = 0;
  std::uint64_t checksum = 0;
  CLSEL_FIELDS(bytes, checksum)
};

/// The bytes of a Run's uploads follow it.
struct ToWorker {
  std::string device;
  Command command;
  CLSEL_FIELDS(device, command)
};

/// The bytes of the event's downloads follow it.
struct FromWorker {
  std::string device;
  Event event;
  CLSEL_FIELDS(device, event)
};

/// The head's last message to a rank, and the rank's last answer.
struct Goodbye {
  CLSEL_FIELDS()
};

using Message = std::variant<ListDevices, Inventory, ProbeDevice, Profile, Echo, ToWorker, FromWorker, Goodbye>;

/// The first line names the protocol's version. Numbers are little-endian.
std::string encode(const Message& message);

/// Throws when the bytes come from another version or are damaged.
Message decode(std::string_view bytes);

}  // namespace clsel
