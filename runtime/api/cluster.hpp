#pragma once

#include <deque>
#include <future>
#include <map>
#include <memory>
#include <mutex>

#include "api/router.hpp"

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

  /// The way to all executors.
  Router& router() { return router_; }

  struct Listener {
    std::function<void(FromExecutor)> event;
    std::function<void(int rank, const std::string& reason)> lost;
  };
  /// Who hears of executors other than the head's, and of ranks that are lost, earlier ones included. An empty one
  /// drops the news.
  void listen(Listener listener);

 private:
  struct Rank {
    std::deque<std::promise<Message>> asked;
    std::string lost;
  };

  Payload receive(int rank, std::string_view header);
  void lose(int rank, const std::string& reason);
  void tell(FromExecutor event);

  std::mutex mutex_;
  std::vector<Rank> ranks_;
  std::mutex listener_mutex_;
  Listener listener_;
  Router router_;
  std::unique_ptr<Fabric> fabric_;
};

/// Sums one word of every page, which is enough to tell that an Echo's bytes arrived.
std::uint64_t echo_checksum(std::span<const std::byte> bytes);

/// The life of every rank but the head: drives its devices as the head says, until the head is done. Throws if the
/// head is lost.
void serve(std::unique_ptr<Fabric> fabric, const std::function<Copies(Copies)>& run_copies = {});

}  // namespace clsel
