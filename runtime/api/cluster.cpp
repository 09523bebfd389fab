#include "api/cluster.hpp"

#include <cstring>

#include "model/error.hpp"

namespace clsel {

std::uint64_t echo_checksum(std::span<const std::byte> bytes) {
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i + sizeof sum <= bytes.size(); i += 4096) {
    std::uint64_t word = 0;
    std::memcpy(&word, &bytes[i], sizeof word);
    sum = 31 * sum + word;
  }
  return sum;
}

Cluster::Cluster(std::unique_ptr<Fabric> fabric) : fabric_(std::move(fabric)) {
  asked_ = decltype(asked_)(static_cast<std::size_t>(ranks()));
  if (fabric_) fabric_->listen([this](int rank, std::string_view header) { return receive(rank, header); });
}

Cluster::~Cluster() {
  std::vector<std::future<Message>> goodbyes;
  for (int rank = 1; rank < ranks(); ++rank) goodbyes.push_back(ask(rank, Goodbye{}));
  for (const auto& goodbye : goodbyes) goodbye.wait();
}

std::future<Message> Cluster::ask(int rank, const Message& request, Payload payload) {
  const std::lock_guard lock(mutex_);
  auto answer = asked_[static_cast<std::size_t>(rank)].emplace_back().get_future();
  fabric_->send(rank, encode(request), std::move(payload));
  return answer;
}

void Cluster::send(const DeviceFacts& device, Command command) {
  Payload payload = memory_.spans(uploads_of(command));
  fabric_->send(device.rank, encode(ToWorker{device.id, std::move(command)}), std::move(payload));
}

void Cluster::on_event(std::function<void(const std::string&, Event)> listener) {
  const std::lock_guard lock(listener_mutex_);
  listener_ = std::move(listener);
}

Delivery Cluster::receive(int rank, std::string_view header) {
  Message message;
  std::exception_ptr error;
  try {
    message = decode(header);
  } catch (const Error& cause) {
    error = std::make_exception_ptr(Error(cause.fault(), fmt::format("rank {}: {}", rank, cause.what())));
  }
  if (auto* from = std::get_if<FromWorker>(&message)) {
    Payload into = memory_.spans(downloads_of(from->event));
    return {std::move(into), [this, report = std::move(*from)]() mutable {
              const std::lock_guard lock(listener_mutex_);
              if (listener_) listener_(report.device, std::move(report.event));
            }};
  }
  const std::lock_guard lock(mutex_);
  auto& asked = asked_[static_cast<std::size_t>(rank)];
  if (asked.empty()) return {};
  error ? asked.front().set_exception(error) : asked.front().set_value(std::move(message));
  asked.pop_front();
  return {};
}

}  // namespace clsel
