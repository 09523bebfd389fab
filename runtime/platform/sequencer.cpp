#include "platform/sequencer.hpp"

#include <algorithm>

#include "opencl/clock.hpp"

namespace clsel::icd {
namespace {

// Commands that nobody looks at still hold their buffers.
constexpr std::chrono::milliseconds sweeping_period(50);

cl_ulong nanoseconds(double seconds) { return static_cast<cl_ulong>(seconds * 1e9); }

bool has_ended(const std::shared_ptr<Event>& event) { return event->status <= CL_COMPLETE; }
bool has_failed(const std::shared_ptr<Event>& event) {
  return event->status < 0 || event->refusal < 0 || (event->completion.done && event->completion.error);
}

// The first that has not ended, or null.
std::shared_ptr<Event> open_wait(const Event& event) {
  const auto open = std::ranges::find_if_not(event.waits, has_ended);
  return open != event.waits.end() ? *open : nullptr;
}

bool follows_failure(const Event& event) {
  return std::ranges::any_of(std::span(event.waits).first(event.named_waits), has_failed);
}

}  // namespace

void Sequencer::open(Session& session) {
  session_ = &session;
  std::thread([this] { help(); }).detach();
}

void Sequencer::close() {
  closing_ = true;
  session_->wake();
  const std::unique_lock lock(open_);
  session_ = nullptr;
}

template <class Use>
void Sequencer::with_session(Use&& use) {
  const std::shared_lock lock(open_);
  if (session_ != nullptr) use(*session_);
}

bool Sequencer::if_open(const std::function<void(Session&)>& use) {
  const std::lock_guard turn(issuing_);
  if (session_ == nullptr) return false;
  use(*session_);
  return true;
}

void Sequencer::report(const Event& event, const std::string& error) {
  std::unique_lock lock(reporting_);
  // A failure shows in every command that depends on it.
  if (std::exchange(last_error_, error) == error) return;
  lock.unlock();
  event.context->report(error);
}

// Returns whether it has issued any.
bool Sequencer::issue(Lock& lock, Queue& queue) {
  bool any = false;
  for (; !queue.issuing && queue.issued < queue.commands.size(); any = true) {
    Event& event = *queue.commands[queue.issued];
    if (!std::ranges::all_of(event.waits, &Event::issued)) break;
    queue.issuing = true;
    lock.unlock();
    if (event.timed) event.times[1] = nanoseconds(now());
    event.status = CL_SUBMITTED;
    bool started = false;
    try {
      if (follows_failure(event)) {
        event.refusal = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
      } else if (session_ == nullptr) {
        event.refusal = CL_OUT_OF_RESOURCES;
      } else if (event.action) {
        event.action(*session_, {&event.completion, event.timed});
        started = true;
      }
    } catch (const std::exception& error) {
      event.refusal = CL_OUT_OF_RESOURCES;
      report(event, error.what());
    }
    if (!started) event.completion.done = true;
    lock.lock();
    queue.issuing = false;
    event.issued = true;
    ++queue.issued;
  }
  if (queue.issued < queue.commands.size()) stalled_.insert(queue.shared_from_this());
  return any;
}

// A queue comes after those that it waits for, so that one pass frees a whole chain of them.
void Sequencer::issue_stalled(Lock& lock) {
  for (bool any = true; std::exchange(any, false);) {
    std::vector<std::shared_ptr<Queue>> stack(stalled_.begin(), stalled_.end());
    stalled_.clear();
    for (std::set<std::shared_ptr<Queue>> seen; !stack.empty();) {
      const std::shared_ptr<Queue> queue = stack.back();
      if (!seen.insert(queue).second || queue->issued == queue->commands.size()) {
        stack.pop_back();
        any = issue(lock, *queue) || any;
        continue;
      }
      for (const std::shared_ptr<Event>& other : queue->commands[queue->issued]->waits) {
        if (!other->issued && other->queue && !seen.contains(other->queue)) stack.push_back(other->queue);
      }
    }
  }
  changed_.notify_all();
}

void Sequencer::submit(const std::shared_ptr<Event>& event) {
  if (event->timed) event->times[0] = nanoseconds(now());
  Queue& queue = *event->queue;
  std::unique_lock turn(issuing_);
  Lock lock(mutex_);
  if (!std::exchange(queue.active, true)) active_.insert(event->queue);
  queue.commands.push_back(event);
  issue(lock, queue);
  turn.unlock();
  // Callbacks are left to the helper, since the caller may hold a lock that they take. For a queue that is out of
  // order, it still has the turn, under which no destructor may be called.
  if (callbacks_ == 0 && event->queue == event->owner) settle(lock, queue, nullptr);
  call_helper(lock);
}

void Sequencer::end(Lock& lock, Event& event, cl_int status) {
  event.status = status;
  if (const auto callbacks = std::exchange(event.callbacks, {}); !callbacks.empty()) {
    if (event.queue) callbacks_ -= callbacks.size();
    lock.unlock();
    for (const Event::Callback& callback : callbacks)
      callback.function(event.handle(), status < 0 ? status : callback.status, callback.user_data);
    lock.lock();
  }
  event.settled = true;
  changed_.notify_all();
}

void Sequencer::settle(Lock& lock, Queue& queue, const Event* until) {
  while (!queue.settling && queue.issued > 0 && queue.commands.front()->completion.done &&
         !(until != nullptr && until->settled)) {
    std::shared_ptr<Event> event = queue.commands.front();
    // From the far end of a chain of events, which may be too long for recursion.
    std::vector<std::shared_ptr<Event>> chain;
    for (std::shared_ptr<Event> other = open_wait(*event); other; other = open_wait(*other)) chain.push_back(other);
    for (auto other = chain.rbegin(); other != chain.rend(); ++other) {
      if ((*other)->queue) settle(lock, *(*other)->queue, other->get());
      if (!has_ended(*other)) return;
    }
    if (!chain.empty()) continue;
    queue.settling = true;
    const ErrorPtr& error = event->completion.error;
    const cl_int status = event->refusal < 0        ? event->refusal.load()
                          : error                   ? CL_OUT_OF_RESOURCES
                          : follows_failure(*event) ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
                                                    : CL_COMPLETE;
    // Tasks may overlap, but a queue's commands seem to follow each other.
    auto& [queued, submitted, started, ended] = event->times;
    started = std::max(submitted, queue.last_end);
    for (const std::shared_ptr<Event>& other : event->waits) started = std::max(started, other->times[3]);
    queue.last_end = ended = std::max(started, nanoseconds(event->completion.time));
    // Programs tune themselves by these times, and a driver's own leave its compiler out.
    started = std::min(ended, started + nanoseconds(event->completion.compile_seconds));
    std::vector<std::shared_ptr<Event>> waits = std::move(event->waits);
    lock.unlock();
    if (error) report(*event, error->what());
    // The program may free a buffer's memory once it sees the end, so commands let go of their objects first.
    event->action = {};
    waits.clear();
    if (status == CL_OUT_OF_RESOURCES) event->owner->failed = true;
    lock.lock();
    end(lock, *event, status);
    queue.commands.pop_front();
    --queue.issued;
    queue.settling = false;
  }
}

// The command or user event that must get on first.
std::shared_ptr<Event> Sequencer::holding_up(Event& event) {
  std::shared_ptr<Event> next = event.shared_from_this();
  while (next->queue && !next->queue->commands.empty()) {
    next = next->queue->commands.front();
    std::shared_ptr<Event> open = open_wait(*next);
    if (!open) break;
    next = std::move(open);
  }
  return next;
}

void Sequencer::wait(Event& event) {
  Lock lock(mutex_);
  for (std::shared_ptr<Event> next = event.shared_from_this(); !event.settled; next = holding_up(event)) {
    if (next->queue && next->issued && !next->completion.done) {
      lock.unlock();
      with_session([&](Session& session) { session.wait(next->completion); });
      lock.lock();
    }
    if (event.queue) settle(lock, *event.queue, &event);
    if (event.settled) break;
    // A user event, or another thread that issues or settles.
    next = holding_up(event);
    if (next->queue && next->issued && !next->queue->settling) {
      settle(lock, *next->queue, next.get());
    } else {
      changed_.wait_for(lock, sweeping_period);
    }
  }
  call_helper(lock);
}

void Sequencer::wait(Queue& queue) {
  Lock lock(mutex_);
  const std::shared_ptr<Event> last = queue.commands.empty() ? nullptr : queue.commands.back();
  lock.unlock();
  if (last) wait(*last);
}

void Sequencer::poll(Event& event) {
  if (!event.queue) return;
  with_session([](Session& session) { session.hurry(); });
  Lock lock(mutex_);
  if (callbacks_ == 0) settle(lock, *event.queue, &event);
  // The engine takes a command early, but it must not seem to run before all that it waits for has ended.
  if (event.status == CL_SUBMITTED && event.queue->commands.front().get() == &event && !open_wait(event))
    event.status = CL_RUNNING;
  call_helper(lock);
}

void Sequencer::call_helper(Lock& lock) {
  if (callbacks_ == 0) return;
  lock.unlock();
  help_wanted_.notify_one();
  with_session([](Session& session) { session.wake(); });
}

void Sequencer::help() {
  Lock lock(mutex_);
  while (!closing_) {
    help_wanted_.wait_for(lock, sweeping_period, [&] { return callbacks_ > 0; });
    std::uint64_t seen = 0;
    lock.unlock();
    with_session([&](Session& session) { seen = session.tasks_ended(); });
    lock.lock();
    for (const std::shared_ptr<Queue>& queue : std::set(active_)) {
      settle(lock, *queue, nullptr);
      queue->active = !queue->commands.empty();
      if (!queue->active) active_.erase(queue);
    }
    if (callbacks_ == 0) continue;
    lock.unlock();
    with_session([&](Session& session) {
      if (!closing_) session.wait_for_more(seen);
    });
    lock.lock();
  }
}

void Sequencer::add_callback(Event& event, Event::Callback callback) {
  Lock lock(mutex_);
  if (const cl_int status = event.status; status <= callback.status) {
    lock.unlock();
    return callback.function(event.handle(), status < 0 ? status : callback.status, callback.user_data);
  }
  event.callbacks.push_back(callback);
  callbacks_ += event.queue ? 1 : 0;
  call_helper(lock);
}

bool Sequencer::end_user_event(Event& event, cl_int status) {
  std::unique_lock turn(issuing_);
  Lock lock(mutex_);
  if (std::exchange(event.issued, true)) return false;
  event.times[3] = nanoseconds(now());
  event.status = status;
  issue_stalled(lock);
  turn.unlock();
  end(lock, event, status);
  call_helper(lock);
  return true;
}

}  // namespace clsel::icd
