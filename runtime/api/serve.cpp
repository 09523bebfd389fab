#include <condition_variable>
#include <map>
#include <optional>
#include <utility>

#include "api/cluster.hpp"
#include "api/local_node.hpp"
#include "model/error.hpp"
#include "opencl/facts.hpp"
#include "worker/worker.hpp"

namespace clsel {
namespace {

constexpr int head = 0;

// Commands go from the fabric's thread straight to the workers. Requests that take long wait for `run`'s thread.
class Server {
 public:
  explicit Server(std::unique_ptr<Fabric> fabric) : fabric_(std::move(fabric)) {
    fabric_->listen([this](int, std::string_view header) { return receive(header); });
  }

  void run() {
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return !requests_.empty(); });
      const Message request = std::move(requests_.front());
      requests_.pop_front();
      lock.unlock();
      if (std::holds_alternative<Goodbye>(request)) break;
      const auto* probe = std::get_if<ProbeDevice>(&request);
      answer(probe != nullptr ? Message(probe_device(*probe)) : Message(list_devices()));
    }
    for (auto& [id, station] : stations_) station.worker.reset();
    answer(Goodbye{});
    fabric_.reset();
    if (error_) throw Error(*error_);
  }

 private:
  struct Station {
    DeviceFacts facts;
    HostMemory mirror;
    std::map<AttemptId, Fetch> to_pass_on;
    std::optional<Worker> worker;
  };

  void answer(const Message& message, Payload payload = {}) {
    fabric_->send(head, encode(message), std::move(payload));
  }

  Inventory list_devices() {
    Inventory inventory;
    try {
      inventory = list_local_devices(false);
    } catch (const Error& error) {
      inventory.skipped.push_back({"all", error.what(), host_name()});
    }
    const std::lock_guard lock(mutex_);
    for (DeviceFacts& device : inventory.devices) {
      device.rank = fabric_->rank();
      stations_[device.id].facts = device;
    }
    return inventory;
  }

  static Profile probe_device(const ProbeDevice& request) {
    try {
      return probe_local_device(request);
    } catch (const Error& error) {
      return {.failure = error.what()};
    }
  }

  Delivery receive(std::string_view header) {
    Message message;
    try {
      message = decode(header);
    } catch (const Error& error) {
      // The head of another version cannot read the answer either, and so learns of the mismatch. Its second
      // message is its last.
      if (!std::exchange(error_, error)) {
        answer(Goodbye{});
        return {};
      }
      message = Goodbye{};
    }
    if (auto* order = std::get_if<ToWorker>(&message)) return deliver(std::move(*order));
    if (const auto* echo = std::get_if<Echo>(&message)) {
      const auto pages = allocate_pages(echo->bytes + 1);
      const std::span bytes(pages.get(), echo->bytes);
      return {{bytes}, [this, pages, bytes] { answer(Echo{0, echo_checksum(bytes)}); }};
    }
    const std::lock_guard lock(mutex_);
    requests_.push_back(std::move(message));
    changed_.notify_one();
    return {};
  }

  Delivery deliver(ToWorker order) {
    const std::lock_guard lock(mutex_);
    Station& station = stations_.at(std::string(hardware_id(order.device)));
    if (!station.worker) {
      station.facts.id = order.device;
      station.worker.emplace(station.facts, station.mirror, true,
                             [this, &station](Event event) { report(station, std::move(event)); });
    }
    if (const auto* fetch = std::get_if<Fetch>(&order.command); fetch != nullptr && !fetch->to_device.empty()) {
      station.to_pass_on[fetch->attempt] = *fetch;
    }
    Payload into = station.mirror.spans(uploads_of(order.command));
    return {std::move(into), [this, &station, command = std::move(order.command)]() mutable {
              // Later commands queue up behind a Load, so the head need not wait for the device.
              if (const auto* load = std::get_if<Load>(&command))
                answer(FromWorker{station.facts.id, Moved{load->attempt}});
              station.worker->send(std::move(command));
            }};
  }

  void report(Station& station, Event event) {
    Payload payload = station.mirror.spans(downloads_of(event));
    std::unique_lock lock(mutex_);
    const auto passing = station.to_pass_on.extract(attempt_of(event));
    lock.unlock();
    if (!passing || !std::holds_alternative<Moved>(event))
      return answer(FromWorker{station.facts.id, std::move(event)}, std::move(payload));
    const Fetch& fetch = passing.mapped();
    fabric_->send(fetch.to_rank, encode(ToWorker{fetch.to_device, Load{fetch.attempt, fetch.extent, fetch.to_window}}),
                  std::move(payload));
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Message> requests_;
  std::map<std::string, Station> stations_;
  std::optional<Error> error_;
  std::unique_ptr<Fabric> fabric_;
};

}  // namespace

void serve(std::unique_ptr<Fabric> fabric) { Server(std::move(fabric)).run(); }

}  // namespace clsel
