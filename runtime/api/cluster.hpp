#pragma once

#include <deque>
#include <future>
#include <map>
#include <memory>
#include <mutex>

#include "protocol/messages.hpp"
#include "transport/fabric.hpp"
#include "worker/host_memory.hpp"
#include "worker/stage.hpp"

namespace clsel {

/// What an answer throws when its rank has died, stopped or been cut off.
struct RankLost : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The head's view of all ranks, its own included. Destroying it lets the other ranks go. Thread-safe.
class Cluster {
 public:
  /// Null for this process alone.
  explicit Cluster(std::unique_ptr<Fabric> fabric);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  int ranks() const { return fabric_ ? fabric_->size() : 1; }
  /// The silence after which a rank is lost.
  void set_patience(double seconds);

  /// Sends a request to another rank, which answers in order.
  std::future<Message> ask(int rank, const Message& request, Payload payload = {});

  /// The head's copies of all buffers.
  HostMemory& memory() { return memory_; }
  /// Sends a command to the worker of a device on another rank.
  void send(const DeviceFacts& device, Command command, bool isolate);

  struct Listener {
    std::function<void(const std::string& device, Event)> event;
    std::function<void()> loss;  ///< `why_lost` has a new answer.
  };
  /// Who hears of such workers. An empty one drops the news.
  void listen(Listener listener);
  /// Empty while the device can be reached.
  std::string why_lost(const DeviceFacts& device);

 private:
  struct Rank {
    std::deque<std::promise<Message>> asked;
    std::map<std::string, std::shared_ptr<Gate>> gates;  // By device.
    std::string lost;
  };

  Delivery receive(int rank, std::string_view header);
  void lose(int rank, const std::string& reason);
  std::shared_ptr<Gate> gate_of(int rank, const std::string& device);
  void tell(std::function<void(const Listener&)> news);

  HostMemory memory_;
  std::mutex mutex_;
  std::vector<Rank> ranks_;
  std::mutex listener_mutex_;
  Listener listener_;
  // The listener may take long, and the fabric's thread must go on with its heartbeats.
  std::optional<Stage<std::function<void()>>> news_;
  std::unique_ptr<Fabric> fabric_;
};

/// The bytes of some extents, for the fabric.
Payload payload_of(HostMemory& memory, const std::vector<Extent>& extents, std::shared_ptr<Gate> gate = nullptr);

/// Sums one word of every page, which is enough to tell that an Echo's bytes arrived.
std::uint64_t echo_checksum(std::span<const std::byte> bytes);

/// The life of every rank but the head: drives its devices as the head says, until the head is done. Throws if the
/// head is lost.
void serve(std::unique_ptr<Fabric> fabric);

}  // namespace clsel
