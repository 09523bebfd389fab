#pragma once

// What the head plans and executors do. An instruction waits for the earlier ones of its executor whose bytes conflict
// with its own.

#include <map>

#include "model/task.hpp"

namespace clsel {

enum class Residence : std::uint8_t {
  in_place,  ///< In the RAM of the device's executor.
  resident,  ///< In an allocation that the device keeps.
  passing,   ///< In one that serves this chunk only.
  partial,   ///< The same, but its results come back in the report. A reduction starts at the identity.
};

/// Where a kernel finds a buffer. Only the bytes of `window` are there.
struct Place {
  BufferRef buffer;
  Residence residence = Residence::resident;
  ByteRange window;
  bool zeroed = false;  ///< If the allocation is new, it must start with zeros.
  CLSEL_FIELDS(buffer, residence, window, zeroed)
};

/// The position of a buffer among `places`, or their number.
inline std::size_t position_of(const std::vector<Place>& places, BufferId buffer) {
  const auto found = std::ranges::find_if(places, [&](const Place& place) { return place.buffer.id == buffer; });
  return static_cast<std::size_t>(found - places.begin());
}

/// Calls `visit(const BufferArgument&, std::size_t position)` for what a chunk writes to private copies, in the order
/// of its report's partial results.
template <class Visit>
void for_each_private(const Launch& launch, const std::vector<Place>& places, Visit&& visit) {
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    const std::size_t position = position_of(places, argument.buffer.id);
    if (argument.writes() && places[position].residence == Residence::partial) visit(argument, position);
  });
}

/// Upload from the executor's RAM, run one chunk of the batch's launch, and download to that RAM.
struct Run {
  DeviceId device{};
  std::uint32_t number = 0;  ///< Among the Runs of the batch, on all executors.
  Chunk chunk;
  std::vector<Place> places;  ///< One for each buffer.
  std::vector<Extent> uploads;
  std::vector<Extent> downloads;
  CLSEL_FIELDS(device, number, chunk, places, uploads, downloads)
};

/// Copy resident bytes to the executor's RAM.
struct Download {
  DeviceId device{};
  Extent extent;
  /// On the head, the program's own memory for the bytes, in place of the RAM. The instruction is then a host task.
  std::byte* destination = nullptr;
  CLSEL_FIELDS(device, extent)
};

/// From the executor's RAM to the Receive with the same batch and tag.
struct Send {
  ExecutorId to{};
  std::int32_t rank = 0;
  std::uint32_t tag = 0;
  Extent extent;
  CLSEL_FIELDS(to, rank, tag, extent)
};

struct Receive {
  std::uint32_t tag = 0;
  Extent extent;
  CLSEL_FIELDS(tag, extent)
};

/// Lock a buffer's RAM, so that the device copies without staging. Nobody may change it meanwhile.
struct Pin {
  DeviceId device{};
  BufferRef buffer;
  CLSEL_FIELDS(device, buffer)
};

/// Free all that a buffer takes on the device, and unpin it.
struct Free {
  DeviceId device{};
  BufferRef buffer;
  CLSEL_FIELDS(device, buffer)
};

/// Let go of a buffer in the executor's RAM.
struct Forget {
  BufferRef buffer;
  CLSEL_FIELDS(buffer)
};

/// Turn bytes of the executor's RAM into zeros, which take up no room.
struct Discard {
  Extent extent;
  CLSEL_FIELDS(extent)
};

/// Write contiguous bytes of the RAM to the executor's disk, or to the shared folder.
struct StorePiece {
  PieceId piece{};
  Extent extent;
  CLSEL_FIELDS(piece, extent)
};

/// Read some of them back. The piece starts at the buffer's byte `first`.
struct LoadPiece {
  PieceId piece{};
  std::uint64_t first = 0;
  Extent extent;
  CLSEL_FIELDS(piece, first, extent)
};

/// Put a chunk's private result into the head's buffer: by the argument's reduction or merge, or else in place of what
/// is there.
struct Deposit {
  BufferArgument argument;
  Region region;
  std::string bytes;
  /// Of a merge, by the chunks' first layers. Where stores race the last one wins, as if the groups had run in order.
  std::map<std::uint64_t, std::string> changes;
};

struct Save {
  SnapshotPtr snapshot;
};

struct Restore {
  SnapshotPtr snapshot;
};

/// The head works on a copy of the buffer from now on, and only host tasks touch the program's memory.
struct Relocate {
  BufferRef buffer;
};

/// Work on the head's RAM. It never travels.
struct HostWork {
  std::variant<HostTaskPtr, std::shared_ptr<const Deposit>, Save, Restore, Relocate> work;
  CLSEL_FIELDS()
};

using Instruction =
    std::variant<Run, Download, Send, Receive, Pin, Free, Forget, Discard, StorePiece, LoadPiece, HostWork>;
using Instructions = std::vector<Instruction>;

/// One executor's part of what the head has planned in one step.
struct Batch {
  BatchId id = 0;
  Ticket task = 0;
  LaunchPtr launch;
  std::shared_ptr<const Instructions> instructions;
  /// Not 0 if the executor keeps the batch under this number. A later batch with that number and without instructions
  /// repeats it, with the bytes of its scalar arguments taken from `scalars`.
  std::uint32_t plan = 0;
  std::string scalars;
  bool timed = false;   ///< Each Run reports its times. Else those without copies are queued back to back.
  bool urgent = false;  ///< The head waits to hear of it.
  CLSEL_FIELDS(id, task, launch, instructions, plan, scalars, timed, urgent)
};

/// The bytes of the scalar arguments, one after the other.
std::string scalars_of(const Launch& launch);

/// A region's bytes without its gaps, and back. `buffer` is where the buffer starts.
std::string pack(const std::byte* buffer, const Region& region);
void unpack(const std::byte* packed, std::byte* buffer, const Region& region);

void deposit(const Deposit& result, std::byte* buffer);

}  // namespace clsel
