#include "api/cluster.hpp"

#include <cstring>
#include <utility>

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

Payload payload_of(HostMemory& memory, const std::vector<Extent>& extents, std::shared_ptr<Gate> gate) {
  Payload payload{memory.spans(extents), {}, std::move(gate)};
  for (const Extent& extent : extents) payload.owners.push_back(memory.hold(extent.buffer));
  return payload;
}

Cluster::Cluster(std::unique_ptr<Fabric> fabric)
    : ranks_(fabric ? static_cast<std::size_t>(fabric->size()) : 1), fabric_(std::move(fabric)) {
  if (!fabric_) return;
  news_.emplace([](const std::function<void()>& news) { news(); });
  fabric_->listen({[this](int rank, std::string_view header) { return receive(rank, header); },
                   [this](int rank, const std::string& reason) { lose(rank, reason); }});
}

Cluster::~Cluster() {
  std::unique_lock lock(mutex_);
  const Goodbye goodbye{std::ranges::all_of(ranks_, [](const Rank& rank) { return rank.lost.empty(); })};
  lock.unlock();
  std::vector<std::future<Message>> answers;
  for (int rank = 1; rank < ranks(); ++rank) answers.push_back(ask(rank, goodbye));
  for (const auto& answer : answers) answer.wait();
}

void Cluster::set_patience(double seconds) {
  if (fabric_) fabric_->set_patience(seconds);
}

std::future<Message> Cluster::ask(int rank, const Message& request, Payload payload) {
  const std::lock_guard lock(mutex_);
  Rank& known = ranks_[static_cast<std::size_t>(rank)];
  std::promise<Message> promise;
  std::future<Message> answer = promise.get_future();
  if (!known.lost.empty()) {
    promise.set_exception(std::make_exception_ptr(RankLost(known.lost)));
  } else {
    known.asked.push_back(std::move(promise));
    fabric_->send(rank, encode(request), std::move(payload));
  }
  return answer;
}

std::shared_ptr<Gate> Cluster::gate_of(int rank, const std::string& device) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Gate>& gate = ranks_[static_cast<std::size_t>(rank)].gates[device];
  if (!gate) gate = std::make_shared<Gate>();
  return gate;
}

void Cluster::send(const DeviceFacts& device, Command command, bool isolate) {
  const std::shared_ptr<Gate> gate = gate_of(device.rank, device.id);
  if (std::holds_alternative<Abandon>(command)) gate->close();
  Payload payload = payload_of(memory_, uploads_of(command), gate);
  fabric_->send(device.rank, encode(ToWorker{device.id, std::move(command), isolate}), std::move(payload));
}

void Cluster::listen(Listener listener) {
  const std::lock_guard lock(listener_mutex_);
  listener_ = std::move(listener);
}

void Cluster::tell(std::function<void(const Listener&)> news) {
  news_->push([this, news = std::move(news)] {
    const std::lock_guard lock(listener_mutex_);
    if (listener_.event) news(listener_);
  });
}

std::string Cluster::why_lost(const DeviceFacts& device) {
  const bool open = gate_of(device.rank, device.id)->pass([] {});
  const std::lock_guard lock(mutex_);
  const std::string& lost = ranks_[static_cast<std::size_t>(device.rank)].lost;
  return !lost.empty() || open ? lost : "it was given up earlier";
}

void Cluster::lose(int rank, const std::string& reason) {
  const std::lock_guard lock(mutex_);
  Rank& known = ranks_[static_cast<std::size_t>(rank)];
  known.lost = fmt::format("rank {} is lost: {}", rank, reason);
  for (const auto& [device, gate] : known.gates) gate->close();
  for (auto& promise : std::exchange(known.asked, {}))
    promise.set_exception(std::make_exception_ptr(RankLost(known.lost)));
  tell([](const Listener& listener) { listener.loss(); });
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
    Payload into = payload_of(memory_, downloads_of(from->event), gate_of(rank, from->device));
    return {std::move(into), [this, report = std::make_shared<FromWorker>(std::move(*from))] {
              tell([report](const Listener& listener) { listener.event(report->device, std::move(report->event)); });
            }};
  }
  const std::lock_guard lock(mutex_);
  auto& asked = ranks_[static_cast<std::size_t>(rank)].asked;
  if (asked.empty()) return {};
  error ? asked.front().set_exception(error) : asked.front().set_value(std::move(message));
  asked.pop_front();
  return {};
}

}  // namespace clsel
