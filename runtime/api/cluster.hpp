#pragma once

#include <deque>
#include <future>
#include <memory>
#include <mutex>

#include "protocol/messages.hpp"
#include "transport/fabric.hpp"
#include "worker/host_memory.hpp"

namespace clsel {

/// The head's view of all ranks, its own included. Destroying it lets the other ranks go. Thread-safe.
class Cluster {
 public:
  /// Null for this process alone.
  explicit Cluster(std::unique_ptr<Fabric> fabric);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  int ranks() const { return fabric_ ? fabric_->size() : 1; }

  /// Sends a request to another rank, which answers in order.
  std::future<Message> ask(int rank, const Message& request, Payload payload = {});

  /// The head's copies of all buffers.
  HostMemory& memory() { return memory_; }
  /// Sends a command to the worker of a device on another rank.
  void send(const DeviceFacts& device, Command command);
  /// Who gets the events of such workers. An empty function drops them.
  void on_event(std::function<void(const std::string& device, Event)> listener);

 private:
  Delivery receive(int rank, std::string_view header);

  HostMemory memory_;
  std::mutex mutex_;
  std::vector<std::deque<std::promise<Message>>> asked_;
  std::mutex listener_mutex_;
  std::function<void(const std::string&, Event)> listener_;
  std::unique_ptr<Fabric> fabric_;
};

/// Sums one word of every page, which is enough to tell that an Echo's bytes arrived.
std::uint64_t echo_checksum(std::span<const std::byte> bytes);

/// The life of every rank but the head: drives its devices as the head says, until the head is done.
void serve(std::unique_ptr<Fabric> fabric);

}  // namespace clsel
