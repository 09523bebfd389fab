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

Cluster::Cluster(std::unique_ptr<Fabric> fabric)
    : ranks_(fabric ? static_cast<std::size_t>(fabric->size()) : 1),
      router_(fabric.get(), [this](FromExecutor event) { tell(std::move(event)); }),
      fabric_(std::move(fabric)) {
  if (!fabric_) return;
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

void Cluster::listen(Listener listener) {
  const std::lock_guard telling(listener_mutex_);
  listener_ = std::move(listener);
  for (int rank = 1; rank < ranks() && listener_.lost; ++rank) {
    std::unique_lock lock(mutex_);
    const std::string reason = ranks_[static_cast<std::size_t>(rank)].lost;
    lock.unlock();
    if (!reason.empty()) listener_.lost(rank, reason);
  }
}

void Cluster::tell(FromExecutor event) {
  const std::lock_guard telling(listener_mutex_);
  if (listener_.event) listener_.event(std::move(event));
}

void Cluster::lose(int rank, const std::string& reason) {
  const std::string text = fmt::format("rank {} is lost: {}", rank, reason);
  {
    const std::lock_guard lock(mutex_);
    Rank& known = ranks_[static_cast<std::size_t>(rank)];
    known.lost = text;
    for (auto& promise : std::exchange(known.asked, {})) promise.set_exception(std::make_exception_ptr(RankLost(text)));
  }
  const std::lock_guard telling(listener_mutex_);
  if (listener_.lost) listener_.lost(rank, text);
}

Payload Cluster::receive(int rank, std::string_view header) {
  Message message;
  std::exception_ptr error;
  try {
    message = decode(header);
  } catch (const Error& cause) {
    error = std::make_exception_ptr(Error(cause.fault(), fmt::format("rank {}: {}", rank, cause.what())));
  }
  if (auto* data = std::get_if<ToExecutor>(&message)) return router_.receive(std::move(*data));
  if (auto* event = std::get_if<FromExecutor>(&message)) {
    tell(std::move(*event));
    return {};
  }
  const std::lock_guard lock(mutex_);
  auto& asked = ranks_[static_cast<std::size_t>(rank)].asked;
  if (asked.empty()) return {};
  error ? asked.front().set_exception(error) : asked.front().set_value(std::move(message));
  asked.pop_front();
  return {};
}

}  // namespace clsel
