#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace clsel {

using Payload = std::vector<std::span<std::byte>>;

/// What to do with the bytes that follow a header.
struct Delivery {
  Payload into;  ///< Must match the sender's parts in number and size.
  std::function<void()> arrived;
};

/// Carries messages between ranks: a header, then bytes that go from memory to memory without a copy in between.
/// Messages from one rank arrive in order. Destroying it waits for what was sent.
class Fabric {
 public:
  /// Runs on the fabric's thread, like `arrived`. Neither may block for long or throw.
  using Receiver = std::function<Delivery(int rank, std::string_view header)>;

  virtual ~Fabric() = default;
  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// Call once, before sending.
  virtual void listen(Receiver receiver) = 0;
  /// Thread-safe, and returns at once. The payload must stay as it is until the other rank has answered.
  virtual void send(int rank, std::string header, Payload payload) = 0;
};

struct FabricOptions {
  enum class Use { under_launcher, never, always };
  Use use = Use::under_launcher;
  std::optional<long> communicator;  ///< A Fortran handle; the default is MPI_COMM_WORLD.
};

/// Loads the MPI plug-in and joins the other ranks, which must all call this. Null when this process is alone.
std::unique_ptr<Fabric> connect(const FabricOptions& options);

/// The plug-in's entry point. On failure it returns null and sets `error`.
using OpenFabric = Fabric* (*)(const FabricOptions& options, std::string& error);

}  // namespace clsel
