#pragma once

#include <string>
#include <variant>
#include <vector>

#include "model/device.hpp"
#include "model/health.hpp"
#include "model/kernel.hpp"
#include "model/outline.hpp"
#include "model/summary.hpp"
#include "model/translation.hpp"
#include "protocol/instructions.hpp"

namespace clsel {

// Commands to an executor. It takes those from one sender in their order.

/// The first that an executor gets.
struct Open {
  std::vector<DeviceId> ids;
  std::vector<DeviceFacts> devices;
  bool isolate = false;
  BatchId first_batch = 0;
  std::uint32_t executors = 1;  ///< That report to the head.
  std::string shared_folder;    ///< For the pieces of checkpoints, if not empty.
  CLSEL_FIELDS(ids, devices, isolate, first_batch, executors, shared_folder)
};

/// The last.
struct Close {
  CLSEL_FIELDS()
};

/// The answer is Built. A verbatim source without text only opens the device.
struct Build {
  DeviceId device{};
  KernelId kernel{};
  KernelSource source;
  bool in_background = false;  ///< Later instructions do not wait for it.
  CLSEL_FIELDS(device, kernel, source, in_background)
};

/// No Run of the kernel may be unfinished.
struct DropKernel {
  KernelId kernel{};
  CLSEL_FIELDS(kernel)
};

/// No checkpoint needs these any more.
struct DropPieces {
  std::vector<PieceId> pieces;
  CLSEL_FIELDS(pieces)
};

struct Batches {
  std::vector<Batch> batches;
  CLSEL_FIELDS(batches)
};

/// What a Send gives to a Receive. The bytes are in the message if they are few, and else follow it.
struct Data {
  BatchId batch = 0;
  std::uint32_t tag = 0;
  std::string bytes;
  std::uint64_t following = 0;
  CLSEL_FIELDS(batch, tag, bytes, following)
};

/// Drop every instruction that has not started, wait for the others, and report. Work on `overdue` devices is not
/// waited for, and changes nothing further if that can be helped.
struct Halt {
  BatchId next_batch = 0;
  std::vector<DeviceId> overdue;
  CLSEL_FIELDS(next_batch, overdue)
};

/// Asks for a report.
struct Ping {
  CLSEL_FIELDS()
};

using Command = std::variant<Open, Close, Build, DropKernel, DropPieces, Batches, Data, Halt, Ping>;

// Events, from an executor to the head.

struct Built {
  DeviceId device{};
  KernelId kernel{};
  std::string error;  ///< Empty when the kernel was built.
  KernelSignature signature;
  /// The device can work in its process's memory at addresses with this alignment. 0 if it cannot.
  std::uint64_t in_place_alignment = 0;
  bool device_failed = false;  ///< The device is at fault for `error`, not the source.
  CLSEL_FIELDS(device, kernel, error, signature, in_place_alignment, device_failed)
};

/// A Run has ended well.
struct Finished {
  BatchId batch = 0;
  std::uint32_t number = 0;
  ChunkTiming timing;
  /// For each written footprint at a partial place: its bytes, or for a merge the changes.
  std::vector<std::string> partials;
  bool refilled = false;  ///< Its tasks went to a kernel that was running.
  std::string marks;      ///< Of the atomics that a speculative chunk has reached.
  std::string printed;    ///< By kernels outside the head's process.
  CLSEL_FIELDS(batch, number, timing, partials, refilled, marks, printed)
};

/// An instruction went wrong. Its device does nothing more until the next Halt.
struct Failed {
  DeviceId device{};
  BatchId batch = 0;
  std::string error;
  bool refused = false;  ///< The launch is at fault, not the device.
  CLSEL_FIELDS(device, batch, error, refused)
};

/// An instruction that did not end has written to these bytes of the executor's RAM, or may yet.
struct Spoiled {
  BatchId batch = 0;
  DeviceId device{};
  Extent extent;
  bool ongoing = false;
  CLSEL_FIELDS(batch, device, extent, ongoing)
};

/// What a device is at. The serial number changes whenever it gets on.
struct Activity {
  DeviceId device{};
  BatchId batch = 0;  ///< Of its oldest instruction.
  std::uint64_t serial = 0;
  CLSEL_FIELDS(device, batch, serial)
};

/// A device has done Runs that were not timed one by one, and its executor has spent so long in the driver for them.
struct Streamed {
  DeviceId device{};
  double seconds = 0;
  CLSEL_FIELDS(device, seconds)
};

/// What has happened since the last report.
struct Report {
  std::vector<Finished> runs;  ///< The timed ones. After a Halt, also the others of unfinished batches.
  boost::container::small_vector<BatchId, 2> batches;   ///< Those of which the executor has done its part.
  boost::container::small_vector<Streamed, 1> streams;  ///< At most one for each device.
  std::vector<Failed> failures;
  std::string error;            ///< The executor itself cannot go on.
  std::vector<DeviceId> awake;  ///< Overdue devices that have answered after all.
  bool answers_ping = false;
  std::vector<Activity> activities;  ///< In the answer to a Ping, for each device that is at work.
  bool host_busy = false;            ///< In that answer too: there is such work on the RAM.
  BatchId halted = 0;                ///< In the answer to a Halt, its `next_batch`.
  std::vector<Spoiled> spoiled;      ///< In that answer too, like the batches whose HostWork has all been done.
  std::vector<BatchId> host_work_done;
  CLSEL_FIELDS(runs, batches, streams, failures, error, awake, answers_ping, activities, host_busy, halted, spoiled,
               host_work_done)
};

/// The process of an isolated device has ended.
struct Crashed {
  std::string reason;
  CLSEL_FIELDS(reason)
};

using Event = std::variant<Built, Report, Crashed>;

// Between the head and a rank or a child process.

struct ListDevices {
  std::string driver;              ///< For a child process: the one driver to open.
  std::vector<std::string> unset;  ///< Variables that the driver must not see.
  CLSEL_FIELDS(driver, unset)
};

struct ProbeDevice {
  DeviceFacts device;
  ProbeDepth depth = ProbeDepth::times;
  bool use_stored = true;
  double budget_seconds = 0;  ///< For measuring. A self-test takes what it needs, and with a budget prepares that.
  CLSEL_FIELDS(device, depth, use_stored, budget_seconds)
};

/// The answer is ImageFormats.
struct ListImageFormats {
  DeviceFacts device;
  CLSEL_FIELDS(device)
};

struct ImageFormats {
  std::vector<ImageFormat> formats;  ///< Ascending. None if the device cannot be asked.
  CLSEL_FIELDS(formats)
};

/// The answer is Tuned. A rank searches for so long and stores what it finds. A child only times the `parameters`.
struct Tune {
  DeviceFacts device;
  bool fp64 = false;
  double seconds = 0;
  GemmParameters parameters;
  CLSEL_FIELDS(device, fp64, seconds, parameters)
};

struct Tuned {
  GemmTuning tuning;
  std::string error;
  CLSEL_FIELDS(tuning, error)
};

/// What `clsel exec --each` runs on one rank. The answer is the same message with the exit codes.
struct Copies {
  struct Copy {
    DeviceFacts device;
    std::uint64_t index = 0;
    bool shared = false;  ///< Other ranks of its host have the same device.
    std::int32_t exit_code = 0;
    CLSEL_FIELDS(device, index, shared, exit_code)
  };
  std::vector<Copy> copies;
  std::uint64_t count = 0;  ///< On all ranks.
  CLSEL_FIELDS(copies, count)
};

/// Followed by `bytes` bytes. The answer is an Echo without bytes that carries their checksum.
struct Echo {
  std::uint64_t bytes = 0;
  std::uint64_t checksum = 0;
  CLSEL_FIELDS(bytes, checksum)
};

/// An executor's id counts within one session, and so does the rank that it lives on.
struct ToExecutor {
  std::uint64_t session = 0;
  ExecutorId executor{};
  std::int32_t rank = 0;
  Command command;
  CLSEL_FIELDS(session, executor, rank, command)
};

// NOLINTNEXTLINE(bugprone-exception-escape): no event throws when it is moved.
struct FromExecutor {
  std::uint64_t session = 0;
  ExecutorId executor{};
  Event event;
  CLSEL_FIELDS(session, executor, event)
};

/// The head's last message to a rank, and the rank's last answer.
struct Goodbye {
  bool all_present = true;  ///< No rank was lost, so MPI can end properly.
  CLSEL_FIELDS(all_present)
};

using Message = std::variant<ListDevices, Inventory, ProbeDevice, Profile, Echo, ToExecutor, FromExecutor, Goodbye,
                             Examine, Findings, Translate, Translation, KernelSource, ProgramOutline, ListImageFormats,
                             ImageFormats, Copies, Tune, Tuned>;

/// The first line names the protocol's version. Numbers are little-endian.
std::string encode(const Message& message);

/// Throws when the bytes come from another version or are damaged.
Message decode(std::string_view bytes);

}  // namespace clsel
