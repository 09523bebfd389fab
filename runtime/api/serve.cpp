#include <condition_variable>
#include <map>
#include <optional>
#include <utility>

#include "api/cluster.hpp"
#include "api/isolated_worker.hpp"
#include "api/local_node.hpp"
#include "model/error.hpp"
#include "opencl/facts.hpp"

namespace clsel {
namespace {

constexpr int head = 0;

// Commands go from the fabric's thread straight to the workers. Requests that take long wait for `run`'s thread.
class Server {
 public:
  explicit Server(std::unique_ptr<Fabric> fabric) : fabric_(std::move(fabric)) {
    fabric_->listen({[this](int rank, std::string_view header) { return receive(rank, header); },
                     [this](int, const std::string& reason) { lose_head(reason); }});
  }

  void run() {
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return !requests_.empty(); });
      const Message request = std::move(requests_.front());
      requests_.pop_front();
      lock.unlock();
      if (const auto* goodbye = std::get_if<Goodbye>(&request)) {
        if (!goodbye->all_present) fabric_->skip_farewell();
        break;
      }
      const auto* probe = std::get_if<ProbeDevice>(&request);
      answer(probe != nullptr ? Message(probe_device(*probe)) : Message(list_devices()));
    }
    for (auto& [id, station] : stations_) {
      std::unique_lock lock(mutex_);
      const std::unique_ptr<Worker> worker = std::move(station.worker);
      lock.unlock();
    }
    answer(Goodbye{});
    fabric_.reset();
    if (error_) throw Error(*error_);
  }

 private:
  struct Station {
    DeviceFacts facts;
    HostMemory mirror;
    std::map<AttemptId, Fetch> to_pass_on;
    std::unique_ptr<Worker> worker;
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

  void lose_head(const std::string& reason) {
    const std::lock_guard lock(mutex_);
    error_ = Error(Fault::failed, fmt::format("rank {} leaves, since the head is lost: {}", fabric_->rank(), reason));
    for (auto& [id, station] : stations_) {
      if (station.worker) station.worker->send(Abandon{});
    }
    requests_ = {Goodbye{false}};
    changed_.notify_one();
  }

  Delivery receive(int rank, std::string_view header) {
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
    if (auto* order = std::get_if<ToWorker>(&message)) return deliver(rank, std::move(*order));
    if (const auto* echo = std::get_if<Echo>(&message)) {
      const auto pages = allocate_pages(echo->bytes + 1);
      const std::span bytes(pages.get(), echo->bytes);
      return {{{bytes}, {pages}}, [this, bytes] { answer(Echo{0, echo_checksum(bytes)}); }};
    }
    const std::lock_guard lock(mutex_);
    requests_.push_back(std::move(message));
    changed_.notify_one();
    return {};
  }

  std::shared_ptr<Gate> gate_of(AttemptId load) {
    std::shared_ptr<Gate>& gate = gates_[load];
    if (!gate) gate = std::make_shared<Gate>();
    return gate;
  }

  Delivery deliver(int rank, ToWorker order) {
    const std::lock_guard lock(mutex_);
    if (const auto* cancel = std::get_if<Cancel>(&order.command)) {
      gate_of(cancel->load)->close();
      return {};
    }
    Station& station = stations_.at(std::string(hardware_id(order.device)));
    // The head has a kernel built before any other rank sends bytes.
    if (!station.worker && rank == head) {
      station.facts.id = order.device;
      station.worker = make_worker(station.facts, station.mirror, true, order.isolate,
                                   [this, &station](Event event) { report(station, std::move(event)); });
    }
    if (const auto* fetch = std::get_if<Fetch>(&order.command); fetch != nullptr && !fetch->to_device.empty()) {
      station.to_pass_on[fetch->attempt] = *fetch;
    }
    const std::shared_ptr<Gate> gate = rank != head ? gate_of(attempt_of(order.command)) : nullptr;
    Payload into = payload_of(station.mirror, uploads_of(order.command), gate);
    return {std::move(into), [this, &station, gate, command = std::move(order.command)]() mutable {
              if (!gate || gate->pass([] {})) start(station, std::move(command));
            }};
  }

  void start(Station& station, Command command) {
    std::unique_lock lock(mutex_);
    if (!station.worker) return;
    // Later commands queue up behind a Load, so the head need not wait for the device.
    if (const auto* load = std::get_if<Load>(&command)) {
      gates_.erase(load->attempt);
      answer(FromWorker{station.facts.id, Moved{load->attempt}});
    }
    station.worker->send(std::move(command));
  }

  void report(Station& station, Event event) {
    Payload payload = payload_of(station.mirror, downloads_of(event));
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
  std::map<AttemptId, std::shared_ptr<Gate>> gates_;  // Of other ranks' Loads that are under way or cancelled.
  std::optional<Error> error_;
  std::unique_ptr<Fabric> fabric_;
};

}  // namespace

void serve(std::unique_ptr<Fabric> fabric) { Server(std::move(fabric)).run(); }

}  // namespace clsel
