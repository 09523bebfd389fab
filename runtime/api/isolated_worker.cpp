#include "api/isolated_worker.hpp"

#include <sys/socket.h>

#include <atomic>
#include <future>
#include <shared_mutex>

#include "model/error.hpp"
#include "transport/channel.hpp"
#include "transport/process.hpp"
#include "worker/stage.hpp"

namespace clsel {
namespace {

class IsolatedWorker final : public Worker {
 public:
  IsolatedWorker(DeviceFacts facts, HostMemory host, bool mirror, std::function<void(Event)> report)
      : host_(std::move(host)),
        mirror_(mirror),
        report_(std::move(report)),
        reader_([this, facts = std::move(facts)] { watch(facts); }) {}

  ~IsolatedWorker() override { cut_off(); }

  void send(Command command) override {
    std::holds_alternative<Abandon>(command) ? cut_off() : writer_.push(std::move(command));
  }

 private:
  // Afterwards nothing touches the host's memory.
  void cut_off() {
    ended_ = true;
    if (const int socket = socket_.get(); socket >= 0) shutdown(socket, SHUT_RDWR);
    const std::unique_lock lock(copying_);
  }

  void write(const Command& command) {
    const int socket = socket_.get();
    const std::shared_lock lock(copying_);
    if (socket >= 0 && !ended_) send_message(socket, ToWorker{{}, command}, host_.spans(uploads_of(command)));
    const auto* forget = std::get_if<Forget>(&command);
    if (const auto* buffer = forget != nullptr && mirror_ ? std::get_if<BufferId>(&forget->what) : nullptr)
      host_.forget(*buffer);
  }

  bool read_downloads(const Event& event) {
    const std::shared_lock lock(copying_);
    return !ended_ && receive_bytes(child_->socket(), host_.spans(downloads_of(event)));
  }

  void watch(const DeviceFacts& facts) {
    std::string reason;
    try {
      child_.emplace("clsel-child", true);
      send_message(child_->socket(), Drive{facts});
    } catch (const Error& error) {
      reason = error.what();
    }
    started_.set_value(child_ ? child_->socket() : -1);
    try {
      while (std::optional<Message> message = child_ ? receive_message(child_->socket()) : std::nullopt) {
        Event& event = std::get<FromWorker>(*message).event;
        if (!read_downloads(event)) break;
        report_(std::move(event));
      }
    } catch (const std::exception& error) {
      reason = error.what();
    }
    if (child_ && (ended_ || !reason.empty())) child_->kill();
    const auto signal = child_ ? child_->reap() : std::nullopt;
    if (reason.empty()) reason = signal ? fmt::format("its process crashed ({})", *signal) : "its process ended";
    if (!ended_) report_(Crashed{reason});
  }

  HostMemory host_;
  bool mirror_;
  std::function<void(Event)> report_;
  std::optional<ChildProcess> child_;
  std::promise<int> started_;
  std::shared_future<int> socket_ = started_.get_future();
  std::atomic<bool> ended_ = false;
  std::shared_mutex copying_;
  Stage<Command> writer_{[this](const Command& command) { write(command); }};
  std::jthread reader_;
};

}  // namespace

std::unique_ptr<Worker> make_worker(const DeviceFacts& facts, const HostMemory& host, bool mirror, bool isolate,
                                    std::function<void(Event)> report) {
  if (isolate) return std::make_unique<IsolatedWorker>(facts, host, mirror, std::move(report));
  return std::make_unique<ThreadWorker>(facts, host, mirror, std::move(report));
}

}  // namespace clsel
