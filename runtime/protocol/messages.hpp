#pragma once

#include <string>
#include <variant>
#include <vector>

#include "model/device.hpp"
#include "model/health.hpp"
#include "model/kernel.hpp"
#include "model/launch.hpp"
#include "model/outline.hpp"

namespace clsel {

// Commands, from the head to a worker. A worker starts them in order, and answers each with one event unless its
// comment says otherwise.

struct Build {
  KernelId kernel{};
  KernelSource source;
  CLSEL_FIELDS(kernel, source)
};

enum class Lodging : std::uint8_t {
  in_place,  ///< In the host memory of the worker's process.
  resident,  ///< In an allocation that the device keeps.
  passing,   ///< In one that serves this chunk only.
  partial,   ///< The same, but it comes back within the result. For a shared result, it starts at the identity.
};

/// Where a kernel finds a buffer. Only the bytes of `window` are there.
struct Place {
  BufferRef buffer;
  Lodging lodging = Lodging::resident;
  ByteRange window;
  CLSEL_FIELDS(buffer, lodging, window)
};

/// The position of a buffer among `places`, or their number.
inline std::size_t position_of(const std::vector<Place>& places, BufferId buffer) {
  const auto found = std::ranges::find_if(places, [&](const Place& place) { return place.buffer.id == buffer; });
  return static_cast<std::size_t>(found - places.begin());
}

/// Upload, run one chunk, download.
struct Run {
  AttemptId attempt{};
  Launch launch;
  Chunk chunk;
  std::vector<Place> places;  ///< One for each buffer.
  std::vector<Extent> uploads;
  std::vector<Extent> downloads;
  CLSEL_FIELDS(attempt, launch, chunk, places, uploads, downloads)
};

/// Whole launches that need no transfer, back to back.
struct Batch {
  AttemptId attempt{};
  std::vector<Run> runs;
  CLSEL_FIELDS(attempt, runs)
};

/// Take bytes into a resident buffer. The rank answers as soon as it has them; a worker does not.
struct Load {
  AttemptId attempt{};
  Extent extent;
  ByteRange window;
  CLSEL_FIELDS(attempt, extent, window)
};

/// Copy resident bytes to the head. With `to_device`, the rank passes them on as a Load instead of answering.
struct Fetch {
  AttemptId attempt{};
  Extent extent;
  std::string to_device;
  std::int32_t to_rank = 0;
  ByteRange to_window;
  CLSEL_FIELDS(attempt, extent, to_device, to_rank, to_window)
};

/// Lock a buffer's host memory, so that the device copies without staging, or let go of it. Nobody may change it
/// meanwhile.
struct Pin {
  AttemptId attempt{};
  BufferRef buffer;
  bool on = true;
  CLSEL_FIELDS(attempt, buffer, on)
};

/// Free all that a buffer takes on the device, once earlier commands are over. No answer.
struct Evict {
  BufferId buffer{};
  CLSEL_FIELDS(buffer)
};

/// No answer.
struct Forget {
  std::variant<BufferId, KernelId> what;
  CLSEL_FIELDS(what)
};

/// For the rank, at once: a Load that another rank may still send must have no effect. No answer.
struct Cancel {
  AttemptId load{};
  CLSEL_FIELDS(load)
};

/// At once: the head has given up on the device, which must start and answer nothing more.
struct Abandon {
  CLSEL_FIELDS()
};

using Command = std::variant<Build, Run, Batch, Load, Fetch, Pin, Evict, Forget, Cancel, Abandon>;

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

/// Answers a Run or a Batch.
struct Finished {
  AttemptId attempt{};
  ChunkTiming timing;
  std::vector<Extent> downloads;
  std::vector<std::string> partials;  ///< The windows of the partial places, in their order.
  bool refilled = false;              ///< Its tasks went to a kernel that was running.
  CLSEL_FIELDS(attempt, timing, downloads, partials, refilled)
};

/// Answers a Load, a Fetch or a Pin.
struct Moved {
  AttemptId attempt{};
  std::vector<Extent> downloads;
  CLSEL_FIELDS(attempt, downloads)
};

/// A command other than Build went wrong. The worker then fails all later ones without starting them.
struct Failed {
  AttemptId attempt{};
  std::string error;
  bool bad_input = false;   ///< The launch is at fault, not the device.
  bool wrote_head = false;  ///< The head's memory may hold part of the attempt's results.
  CLSEL_FIELDS(attempt, error, bad_input, wrote_head)
};

/// The process of an isolated device has ended.
struct Crashed {
  std::string reason;
  CLSEL_FIELDS(reason)
};

using Event = std::variant<Built, Finished, Moved, Failed, Crashed>;

/// The attempt that a command starts or an event ends. Zero for none.
template <class... Kinds>
AttemptId attempt_of(const std::variant<Kinds...>& message) {
  const auto attempt = [](const auto& held) {
    if constexpr (requires { held.attempt; }) return held.attempt;
    return AttemptId{};
  };
  return std::visit(attempt, message);
}

/// The bytes that travel with a command, and with an event.
std::vector<Extent> uploads_of(const Command& command);
std::vector<Extent> downloads_of(const Event& event);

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

/// The bytes of the command's uploads follow it.
struct ToWorker {
  std::string device;
  Command command;
  bool isolate = false;
  CLSEL_FIELDS(device, command, isolate)
};

/// The bytes of the event's downloads follow it.
struct FromWorker {
  std::string device;
  Event event;
  CLSEL_FIELDS(device, event)
};

/// The head's last message to a rank, and the rank's last answer.
struct Goodbye {
  bool all_present = true;  ///< No rank was lost, so MPI can end properly.
  CLSEL_FIELDS(all_present)
};

/// The first message to the process of an isolated device.
struct Drive {
  DeviceFacts device;
  CLSEL_FIELDS(device)
};

using Message = std::variant<ListDevices, Inventory, ProbeDevice, Profile, Echo, ToWorker, FromWorker, Goodbye, Drive,
                             Examine, Findings, KernelSource, ProgramOutline>;

/// The first line names the protocol's version. Numbers are little-endian.
std::string encode(const Message& message);

/// Throws when the bytes come from another version or are damaged.
Message decode(std::string_view bytes);

}  // namespace clsel
