#include "api/router.hpp"

namespace clsel {

Executor::Links Router::links(std::uint64_t session, std::function<void()> news) {
  const auto send_data = [this, session](std::int32_t rank, ExecutorId to, Data data, Payload payload) {
    send({session, to, rank, std::move(data)}, std::move(payload));
  };
  if (fabric_ == nullptr) return {send_data, std::move(news)};
  fabric_->set_eager(false);
  return {send_data, std::move(news), [fabric = fabric_] { fabric->poll(); }};
}

std::shared_ptr<Executor> Router::open_head(std::uint64_t session, const Open& open, HostMemory memory,
                                            std::function<void()> news) {
  auto executor = std::make_shared<Executor>(open, std::move(memory), links(session, news));
  const std::lock_guard lock(mutex_);
  hosted_[{session, head_executor}] = {executor, nullptr, std::make_shared<std::function<void()>>(std::move(news))};
  return executor;
}

void Router::open(ToExecutor message) {
  const Key key{message.session, message.executor};
  Hosted hosted;
  if (const Open& wish = std::get<Open>(message.command); wish.isolate) {
    hosted.isolated = std::make_shared<IsolatedExecutor>(std::move(message), [this](Message from_child) {
      if (auto* onward = std::get_if<ToExecutor>(&from_child)) return receive(std::move(*onward));
      tell_head(std::get<FromExecutor>(std::move(from_child)));
      return Payload{};
    });
  } else {
    hosted.news = std::make_shared<std::function<void()>>([this, key] {
      const std::shared_ptr<Executor> executor = find(key).own;
      const std::lock_guard lock(telling_);
      std::vector<Event> events;
      if (executor) executor->take_events(events);
      for (Event& event : events) tell_head({key.first, key.second, std::move(event)});
    });
    hosted.own = std::make_shared<Executor>(wish, std::nullopt, links(key.first, *hosted.news));
  }
  const std::lock_guard lock(mutex_);
  hosted_[key] = std::move(hosted);
}

Router::Hosted Router::find(Key key) {
  const std::lock_guard lock(mutex_);
  const auto found = hosted_.find(key);
  return found != hosted_.end() ? found->second : Hosted{};
}

void Router::close(Key key) {
  std::unique_lock lock(mutex_);
  const auto hosted = hosted_.extract(key);
  lock.unlock();
  if (!hosted) return;
  if (hosted.mapped().own) hosted.mapped().own->close();
  // Another thread may hold it for a moment, and must not be the one to wait for its end.
  while (hosted.mapped().isolated.use_count() > 1) std::this_thread::yield();
}

void Router::abandon_all() {
  std::unique_lock lock(mutex_);
  const std::map<Key, Hosted> hosted = hosted_;
  lock.unlock();
  for (const auto& [key, one] : hosted) {
    if (one.own) one.own->abandon();
  }
}

void Router::close_all() {
  for (std::unique_lock lock(mutex_); !hosted_.empty(); lock.lock()) {
    const Key key = hosted_.begin()->first;
    lock.unlock();
    close(key);
  }
}

void Router::tell_head(FromExecutor event) {
  rank() == 0 ? to_head_(std::move(event)) : fabric_->send(0, encode(std::move(event)), {});
}

void Router::send(ToExecutor message, Payload payload) {
  if (message.rank != rank()) {
    const int to = message.rank;
    return fabric_->send(to, encode(std::move(message)), std::move(payload));
  }
  const Key key{message.session, message.executor};
  if (std::holds_alternative<Open>(message.command)) return open(std::move(message));
  if (std::holds_alternative<Close>(message.command)) return close(key);
  const Hosted hosted = find(key);
  if (hosted.isolated) return hosted.isolated->send(std::move(message), std::move(payload));
  if (!hosted.own) return;
  hosted.own->submit(std::move(message.command));
  (*hosted.news)();
}

Payload Router::receive(ToExecutor message) {
  const auto* data = std::get_if<Data>(&message.command);
  if (data == nullptr || data->following == 0) {
    send(std::move(message));
    return {};
  }
  const std::shared_ptr<Executor> own =
      message.rank == rank() ? find({message.session, message.executor}).own : nullptr;
  if (own) return own->expect(*data);
  // It passes through to another process, or is for one that has ended.
  const std::shared_ptr<std::byte> pages = allocate_pages(data->following);
  const std::span bytes(pages.get(), data->following);
  return {bytes, pages, nullptr, [this, message, bytes, pages] {
            if (!find({message.session, message.executor}).own || message.rank != rank()) send(message, {bytes, pages});
          }};
}

}  // namespace clsel
