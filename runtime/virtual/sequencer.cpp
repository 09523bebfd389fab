#include "virtual/sequencer.hpp"

#include <algorithm>

#include "api/session.hpp"
#include "opencl/clock.hpp"

namespace clsel::icd {
namespace {

constexpr std::size_t most_flying = 4096;

cl_ulong nanoseconds() { return static_cast<cl_ulong>(now() * 1e9); }

}  // namespace

void Sequencer::open(Session& session) {
  session_ = &session;
  std::thread([this] { help(); }).detach();
}

std::deque<std::shared_ptr<Event>>::iterator Sequencer::next_ready() {
  const auto issued = [](const std::shared_ptr<Event>& event) { return !event || event->issued; };
  return std::ranges::find_if(
      pending_, [&](const auto& event) { return issued(event->after) && std::ranges::all_of(event->waits, issued); });
}

// A command has a time of its own only if it flies alone.
bool Sequencer::must_land_before(const Event& event) const {
  return !flying_.empty() && (event.timed || flying_.back()->timed || flying_.size() >= most_flying);
}

// `work` runs without the lock.
void Sequencer::drive(Lock& lock, const std::function<void()>& work) {
  const std::thread::id before = std::exchange(driver_, std::this_thread::get_id());
  lock.unlock();
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  driver_ = before;
  changed_.notify_all();
  if (failure) std::rethrow_exception(failure);
}

bool Sequencer::if_open(const Action& use) {
  Lock lock(mutex_);
  changed_.wait(lock, [&] { return may_drive(); });
  if (session_ == nullptr) return false;
  try {
    drive(lock, [&] { use(*session_); });
  } catch (...) {
    call_for_help();
    throw;
  }
  call_for_help();
  return true;
}

cl_int Sequencer::attempt(const Event& event, const Action& action) {
  try {
    if (session_ == nullptr) return CL_OUT_OF_RESOURCES;
    if (action) action(*session_);
    return CL_COMPLETE;
  } catch (const std::exception& error) {
    // A session's failure shows in every later command.
    if (std::exchange(last_error_, error.what()) != error.what()) event.context->report(error.what());
    return CL_OUT_OF_RESOURCES;
  }
}

void Sequencer::settle(Lock& lock, const Events& events, cl_int status) {
  for (const auto& event : events) {
    event->status = status;
    if (status == CL_OUT_OF_RESOURCES && event->queue) event->queue->failed = true;
    event->issued = true;
    if (const auto callbacks = std::exchange(event->callbacks, {}); !callbacks.empty()) {
      lock.unlock();
      for (const Event::Callback& callback : callbacks)
        callback.function(event->handle(), status < 0 ? status : callback.status, callback.user_data);
      lock.lock();
    }
    event->settled = true;
  }
  changed_.notify_all();
}

// Issues the next command that is ready, or else waits for the launches if it `may_land`. Returns whether it did
// either.
bool Sequencer::step(Lock& lock, bool may_land) {
  if (!may_drive()) return false;
  std::shared_ptr<Event> event;
  if (const auto ready = next_ready(); ready != pending_.end() && !must_land_before(**ready)) {
    event = std::move(*ready);
    pending_.erase(ready);
    event->status = CL_RUNNING;
  } else if (flying_.empty() || (ready == pending_.end() && !may_land)) {
    return false;
  }
  const bool lands = !event || !event->launches;
  const Events landing = lands ? std::exchange(flying_, {}) : Events{};
  watched_ = watched_ && !lands;
  cl_int status = CL_COMPLETE;
  cl_int landed = CL_COMPLETE;
  // The program may free a buffer's memory once it sees the end, so commands let go of their objects first.
  const auto end = [](Event& ended) {
    ended.times[3] = nanoseconds();
    ended.action = {};
  };
  drive(lock, [&] {
    if (event) {
      event->times[1] = event->times[2] = nanoseconds();
      const bool doomed = std::ranges::any_of(event->waits, [](const auto& other) { return other->status < 0; });
      status = doomed ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : attempt(*event, event->action);
    }
    if (!landing.empty()) landed = attempt(*landing.back(), [](Session& session) { session.wait(); });
    for (const auto& launch : landing) end(*launch);
    if (event && (lands || status < 0)) end(*event);
  });
  if (event) {
    event->after.reset();
    event->waits.clear();
    event->issued = true;
    if (!lands && status == CL_COMPLETE) {
      watched_ = watched_ || event->timed || !event->callbacks.empty();
      flying_.push_back(std::move(event));
    }
  }
  settle(lock, landing, landed);
  if (event) settle(lock, {event}, std::min(status, landed));
  return true;
}

void Sequencer::help() {
  Lock lock(mutex_);
  while (true) {
    if (!step(lock, watched_)) help_wanted_.wait(lock);
  }
}

void Sequencer::call_for_help() {
  if (!pending_.empty() || (watched_ && !flying_.empty())) help_wanted_.notify_one();
}

void Sequencer::submit(const std::shared_ptr<Event>& event, bool blocking) {
  event->times[0] = nanoseconds();
  Lock lock(mutex_);
  event->after = std::exchange(event->queue->last, event).lock();
  pending_.push_back(event);
  if (blocking) {
    lock.unlock();
    return wait(*event);
  }
  // Only what would wait for a kernel is left to the helper.
  const bool prompt = event->launches ? !must_land_before(*event) : flying_.empty();
  if (pending_.size() == 1 && prompt) step(lock, false);
  call_for_help();
}

void Sequencer::wait(Event& event) {
  Lock lock(mutex_);
  while (!event.settled) {
    // Once it has ended, only its callbacks are left, on some other thread.
    if (event.status <= CL_COMPLETE || !step(lock, true)) changed_.wait(lock);
  }
  call_for_help();
}

bool Sequencer::finish(Queue& queue) {
  Lock lock(mutex_);
  const std::shared_ptr<Event> last = queue.last.lock();
  lock.unlock();
  if (last) wait(*last);
  return !queue.failed.exchange(false);
}

void Sequencer::watch() {
  const Lock lock(mutex_);
  watched_ = true;
  call_for_help();
}

void Sequencer::add_callback(Event& event, Event::Callback callback) {
  Lock lock(mutex_);
  if (const cl_int status = event.status; status <= callback.status) {
    lock.unlock();
    return callback.function(event.handle(), status < 0 ? status : callback.status, callback.user_data);
  }
  event.callbacks.push_back(callback);
  watched_ = true;
  call_for_help();
}

bool Sequencer::end_user_event(Event& event, cl_int status) {
  Lock lock(mutex_);
  if (event.issued) return false;
  settle(lock, {event.shared_from_this()}, status);
  call_for_help();
  return true;
}

}  // namespace clsel::icd
