#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>

namespace clsel {

/// Lets the owner of some memory take it back from transfers that may never end. MPI cannot do that, so bytes behind
/// a gate take one more copy.
class Gate {
 public:
  /// Afterwards, no transfer touches the memory.
  void close() {
    const std::lock_guard lock(mutex_);
    open_ = false;
  }
  /// Calls `use` and returns true, unless the gate is closed.
  template <class Use>
  bool pass(Use&& use) {
    const std::lock_guard lock(mutex_);
    if (open_) use();
    return open_;
  }

 private:
  std::mutex mutex_;
  bool open_ = true;
};

/// The bytes that follow a header, on the sender's side or the receiver's.
struct Payload {
  std::span<std::byte> bytes;
  std::shared_ptr<std::byte> owner;  ///< Kept for as long as the bytes are needed.
  std::shared_ptr<Gate> gate;        ///< May be null, like the next.
  std::function<void()> done;        ///< Called when they, and all payloads before them, have travelled.
};

/// Carries messages between ranks: a header, then bytes. Messages from one rank arrive in order. The head and each
/// other rank exchange heartbeats, whatever their devices are doing. Destroying it waits for what was sent, unless
/// that has stalled.
class Fabric {
 public:
  /// These run one at a time, on the fabric's thread or on one that polls, like a payload's `done`. None may block for
  /// long or throw.
  struct Listener {
    /// Returns where the bytes go, whose size must be the sender's.
    std::function<Payload(int rank, std::string_view header)> receive;
    /// Nothing more comes from the rank, or goes to it.
    std::function<void(int rank, const std::string& reason)> lost;
  };

  virtual ~Fabric() = default;
  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// Call once, before sending.
  virtual void listen(Listener listener) = 0;
  /// Thread-safe. It returns at once, and calls nothing back meanwhile.
  virtual void send(int rank, std::string header, Payload payload) = 0;
  /// Takes in what has come, unless another thread is at that. A thread that has nothing else to do so hears of news
  /// sooner than through the fabric's own. Thread-safe.
  virtual void poll() = 0;
  /// Whether the fabric's thread may keep a core busy for a moment after each message, since no kernel needs it.
  virtual void set_eager(bool eager) = 0;
  /// On the head: the silence after which a rank is lost.
  virtual void set_patience(double seconds) = 0;
  /// A rank is missing, so ending MPI, which needs all, would hang.
  virtual void skip_farewell() = 0;
};

struct FabricOptions {
  enum class Use { under_launcher, never, always };
  Use use = Use::under_launcher;
  std::optional<long> communicator;  ///< A Fortran handle; the default is MPI_COMM_WORLD.
};

/// Loads the MPI plug-in and joins the other ranks, which must all call this. Null when this process is alone.
/// Throws under a launcher that no plug-in suits.
std::unique_ptr<Fabric> connect(const FabricOptions& options);

/// The plug-in's entry point. On failure it returns null and sets `error`.
using OpenFabric = Fabric* (*)(const FabricOptions& options, std::string& error);

}  // namespace clsel
