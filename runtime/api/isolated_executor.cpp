#include "api/isolated_executor.hpp"

#include <sys/socket.h>

#include "model/error.hpp"

namespace clsel {

IsolatedExecutor::IsolatedExecutor(ToExecutor open, Listener listener)
    : listener_(std::move(listener)),
      writer_([this](const std::pair<Message, Payload>& next) {
        if (const int socket = socket_.get(); socket >= 0 && !ended_) send_message(socket, next.first, next.second);
      }),
      reader_([this, open = std::move(open)] { watch(open); }) {}

IsolatedExecutor::~IsolatedExecutor() {
  ended_ = true;
  if (const int socket = socket_.get(); socket >= 0) shutdown(socket, SHUT_RDWR);
}

void IsolatedExecutor::watch(const ToExecutor& open) {
  std::string reason;
  try {
    child_.emplace("clsel-child", true);
    send_message(child_->socket(), open);
  } catch (const Error& error) {
    reason = error.what();
  }
  started_.set_value(child_ ? child_->socket() : -1);
  try {
    while (std::optional<Message> message = child_ ? receive_message(child_->socket()) : std::nullopt) {
      if (ended_ || !receive_bytes(child_->socket(), listener_(std::move(*message)))) break;
    }
  } catch (const std::exception& error) {
    reason = error.what();
  }
  if (child_ && (ended_ || !reason.empty())) child_->kill();
  const auto signal = child_ ? child_->reap() : std::nullopt;
  if (reason.empty()) reason = signal ? fmt::format("its process crashed ({})", *signal) : "its process ended";
  if (!ended_) listener_(FromExecutor{open.session, open.executor, Crashed{reason}});
}

}  // namespace clsel
