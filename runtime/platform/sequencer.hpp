#pragma once

#include <array>
#include <condition_variable>
#include <set>
#include <shared_mutex>

#include "api/session.hpp"
#include "platform/context.hpp"

namespace clsel::icd {

/// A command, or without a queue a user event.
struct Event : Object<Event, cl_event, CL_INVALID_EVENT> {
  struct Callback {
    cl_int status;
    void(CL_CALLBACK* function)(cl_event, cl_int, void*);
    void* user_data;
  };

  std::shared_ptr<Context> context;
  std::shared_ptr<Queue> owner;  ///< As the program sees it.
  std::shared_ptr<Queue> queue;  ///< The same, unless that is out of order.
  cl_command_type type = CL_COMMAND_USER;
  bool timed = false;
  std::atomic<cl_int> status = CL_QUEUED;
  std::atomic<cl_int> refusal = CL_SUCCESS;  ///< Why it did not become a task.
  std::array<cl_ulong, 4> times{};           ///< Queued, submitted, started, ended; in nanoseconds.

  // The rest is the sequencer's.
  Action action;
  Completion completion;
  std::vector<std::shared_ptr<Event>> waits;
  std::size_t named_waits = 0;  // The first ones. The rest come from barriers and markers, and may fail without harm.
  std::vector<Callback> callbacks;
  bool issued = false;   // Whatever the session gets from now on comes after it.
  bool settled = false;  // It has ended, and its callbacks have returned.
};

/// Turns the commands of all queues into the session's tasks, and their ends into events.
///
/// A command is *issued* at once, unless a user event holds it or an earlier one back. Tasks end in any order, but a
/// command *settles* only after its queue's earlier ones and those that it waits for. Whichever thread looks at an
/// event settles it, and a thread of the sequencer's sees to callbacks and to events that nobody looks at.
class Sequencer {
 public:
  void open(Session& session);
  /// From within `if_open`, once the session is idle. Later commands fail.
  void close();

  /// Calls `use` while no command is being issued, unless the session is closed. Returns whether it has.
  bool if_open(const std::function<void(Session&)>& use);

  /// The same whether or not it is closed.
  template <class Use>
  void in_turn(Use&& use) {
    const std::lock_guard turn(issuing_);
    use();
  }

  void submit(const std::shared_ptr<Event>& event);
  void wait(Event& event);
  void wait(Queue& queue);
  /// Brings the event's status up to date, without waiting.
  void poll(Event& event);
  void add_callback(Event& event, Event::Callback callback);
  /// Returns false if it has ended already.
  bool end_user_event(Event& event, cl_int status);

 private:
  using Lock = std::unique_lock<std::mutex>;

  template <class Use>
  void with_session(Use&& use);
  bool issue(Lock& lock, Queue& queue);
  void issue_stalled(Lock& lock);
  void report(const Event& event, const std::string& error);
  void settle(Lock& lock, Queue& queue, const Event* until);
  void end(Lock& lock, Event& event, cl_int status);
  std::shared_ptr<Event> holding_up(Event& event);
  void call_helper(Lock& lock);
  void help();

  std::recursive_mutex issuing_;  // Taken before the other two.
  std::shared_mutex open_;        // Shared by those that wait in the session.
  Session* session_ = nullptr;
  std::atomic<bool> closing_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::condition_variable help_wanted_;
  std::set<std::shared_ptr<Queue>> active_;  // They may have commands.
  std::set<std::shared_ptr<Queue>> stalled_;
  std::size_t callbacks_ = 0;  // Of commands, and not yet called.
  std::mutex reporting_;
  std::string last_error_;
};

}  // namespace clsel::icd
