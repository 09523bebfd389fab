#pragma once

#include <functional>
#include <memory>

#include "model/launch.hpp"

namespace clsel {

struct HostAccess {
  Extent extent;
  bool reads = false;
  bool writes = false;
};

/// The program's own work on buffers, which finds them in its memory.
struct HostTask {
  boost::container::small_vector<HostAccess, 2> accesses;
  /// It never runs twice. May be empty.
  std::function<void()> function;
  /// Addresses, of buffers or not, that it reads and writes. They order it among other host tasks.
  Region reads_addresses;
  Region writes_addresses;
  /// The program goes on using the bytes after the task. It hands back what it writes with a further task.
  bool acquires = false;
  /// If set, the task only copies its one contiguous access there. A card may do that in its place.
  std::byte* destination = nullptr;
  /// The function is the user's, so nothing says how long it takes.
  bool lengthy = false;
};

/// The end of a buffer.
struct Release {
  BufferRef buffer;
};

/// Bytes that the head has set aside. Only the executor knows where they lie.
struct Snapshot {
  Extent extent;
  bool taken = false;
  std::shared_ptr<void> storage;  ///< Null for zeros.
};

using LaunchPtr = std::shared_ptr<const Launch>;
using HostTaskPtr = std::shared_ptr<const HostTask>;
using SnapshotPtr = std::shared_ptr<Snapshot>;

/// A snapshot puts back what the program once wrote, when launches run again.
using Task = std::variant<LaunchPtr, HostTaskPtr, Release, SnapshotPtr>;

}  // namespace clsel
