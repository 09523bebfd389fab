#include <condition_variable>
#include <optional>
#include <utility>

#include "api/cluster.hpp"
#include "api/local_node.hpp"
#include "model/error.hpp"
#include "opencl/facts.hpp"

namespace clsel {
namespace {

constexpr int head = 0;

// Commands go from the fabric straight to the executors. Requests that take long wait for `run`'s thread.
class Server {
 public:
  explicit Server(std::unique_ptr<Fabric> fabric) : router_(fabric.get(), {}), fabric_(std::move(fabric)) {
    fabric_->listen({[this](int rank, std::string_view header) { return receive(rank, header); },
                     [this](int, const std::string& reason) { lose_head(reason); }});
  }

  void run(const std::function<Copies(Copies)>& run_copies) {
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return !requests_.empty(); });
      Message request = std::move(requests_.front());
      requests_.pop_front();
      lock.unlock();
      if (const auto* goodbye = std::get_if<Goodbye>(&request)) {
        if (!goodbye->all_present) fabric_->skip_farewell();
        break;
      }
      if (auto* close = std::get_if<ToExecutor>(&request)) {
        router_.send(std::move(*close));
        continue;
      }
      if (const auto* probe = std::get_if<ProbeDevice>(&request)) {
        answer(probe_device(*probe));
      } else if (const auto* formats = std::get_if<ListImageFormats>(&request)) {
        answer(local_image_formats(formats->device));
      } else if (const auto* tune = std::get_if<Tune>(&request)) {
        answer(tune_local_device(*tune));
      } else if (auto* copies = std::get_if<Copies>(&request)) {
        answer(run_copies(std::move(*copies)));
      } else {
        answer(list_devices());
      }
    }
    router_.close_all();
    answer(Goodbye{});
    fabric_.reset();
    if (error_) throw Error(*error_);
  }

 private:
  void answer(const Message& message) { fabric_->send(head, encode(message), {}); }

  Inventory list_devices() {
    Inventory inventory;
    try {
      inventory = list_local_devices(Asking::always);
    } catch (const Error& error) {
      inventory.skipped.push_back({"all", error.what(), host_name()});
    }
    for (DeviceFacts& device : inventory.devices) device.rank = fabric_->rank();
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
    router_.abandon_all();
    requests_ = {Goodbye{false}};
    changed_.notify_one();
  }

  Payload receive(int /*rank*/, std::string_view header) {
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
    if (auto* order = std::get_if<ToExecutor>(&message);
        order != nullptr && !std::holds_alternative<Close>(order->command))
      return router_.receive(std::move(*order));
    if (const auto* echo = std::get_if<Echo>(&message)) {
      const auto pages = allocate_pages(echo->bytes + 1);
      const std::span bytes(pages.get(), echo->bytes);
      return {bytes, pages, nullptr, [this, bytes] { answer(Echo{0, echo_checksum(bytes)}); }};
    }
    const std::lock_guard lock(mutex_);
    requests_.push_back(std::move(message));
    changed_.notify_one();
    return {};
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Message> requests_;
  std::optional<Error> error_;
  Router router_;
  std::unique_ptr<Fabric> fabric_;
};

}  // namespace

void serve(std::unique_ptr<Fabric> fabric, const std::function<Copies(Copies)>& run_copies) {
  Server(std::move(fabric)).run(run_copies);
}

}  // namespace clsel
