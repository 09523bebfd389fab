#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <thread>

#include "virtual/context.hpp"

namespace clsel::icd {

/// A command, or without a queue a user event.
struct Event : Object<Event, cl_event, CL_INVALID_EVENT> {
  struct Callback {
    cl_int status;
    void(CL_CALLBACK* function)(cl_event, cl_int, void*);
    void* user_data;
  };

  std::shared_ptr<Context> context;
  std::shared_ptr<Queue> queue;
  cl_command_type type = CL_COMMAND_USER;
  bool launches = false;
  bool timed = false;
  std::atomic<cl_int> status = CL_QUEUED;
  std::array<cl_ulong, 4> times{};  ///< Queued, submitted, started, ended; in nanoseconds.

  // The rest is the sequencer's.
  Action action;
  std::shared_ptr<Event> after;  // Its queue's previous command.
  std::vector<std::shared_ptr<Event>> waits;
  std::vector<Callback> callbacks;
  bool issued = false;   // Whatever the session gets from now on comes after it.
  bool settled = false;  // It has ended, and its callbacks have returned.
};

/// Feeds the commands of all queues to the session, which keeps them in order. One thread at a time *drives* the
/// session: the program's own whenever it launches or waits, which spares a thread hop, and else one of the
/// sequencer's.
class Sequencer {
 public:
  void open(Session& session);
  /// For the driver. Later commands fail.
  void close() { session_ = nullptr; }

  /// Waits for its turn to drive, and calls `use`, unless the session is closed. Returns whether it has.
  bool if_open(const Action& use);

  void submit(const std::shared_ptr<Event>& event, bool blocking);
  void wait(Event& event);
  /// Returns false if a command of the queue has failed since the last call.
  bool finish(Queue& queue);
  /// Someone wants to know of ends without waiting for them.
  void watch();
  void add_callback(Event& event, Event::Callback callback);
  /// Returns false if it has ended already.
  bool end_user_event(Event& event, cl_int status);

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Events = std::vector<std::shared_ptr<Event>>;

  bool may_drive() const { return driver_ == std::thread::id() || driver_ == std::this_thread::get_id(); }
  std::deque<std::shared_ptr<Event>>::iterator next_ready();
  bool must_land_before(const Event& event) const;
  void drive(Lock& lock, const std::function<void()>& work);
  bool step(Lock& lock, bool may_land);
  cl_int attempt(const Event& event, const Action& action);
  void settle(Lock& lock, const Events& events, cl_int status);
  void help();
  void call_for_help();

  Session* session_ = nullptr;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::condition_variable help_wanted_;
  std::thread::id driver_;
  std::deque<std::shared_ptr<Event>> pending_;
  Events flying_;  // Launches that the session has.
  bool watched_ = false;
  std::string last_error_;
};

}  // namespace clsel::icd
