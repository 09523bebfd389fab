#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <optional>

#include "platform/objects.hpp"

namespace clsel {
class Session;
struct Submission;
}  // namespace clsel

namespace clsel::icd {

struct Context : Object<Context, cl_context, CL_INVALID_CONTEXT> {
  using Notify = void(CL_CALLBACK*)(const char*, const void*, std::size_t, void*);

  ~Context();

  std::vector<cl_context_properties> properties;
  Notify notify = nullptr;
  void* user_data = nullptr;
  std::mutex mutex;  ///< For the next.
  std::vector<std::pair<void(CL_CALLBACK*)(cl_context, void*), void*>> destructors;

  /// Tells the program's callback, or else standard error. OpenCL's codes alone would hide the cause.
  void report(const std::string& message) const;
};

struct Event;

/// The sequencer knows only queues that are in order. So each command of any other gets a hidden one for itself.
struct Queue : Object<Queue, cl_command_queue, CL_INVALID_COMMAND_QUEUE> {
  std::shared_ptr<Context> context;
  cl_command_queue_properties properties = 0;
  std::vector<cl_ulong> property_list;
  bool in_order() const { return (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) == 0; }

  // A queue that is out of order uses these two, in the sequencer's turn.
  std::vector<std::weak_ptr<Event>> since_barrier;  ///< The commands from the last barrier on.
  std::weak_ptr<Event> barrier;

  // The rest is the sequencer's.
  std::deque<std::shared_ptr<Event>> commands;  // That have not settled.
  std::size_t issued = 0;                       // At their front.
  bool issuing = false;
  bool settling = false;
  bool active = false;
  cl_ulong last_end = 0;
  std::atomic<bool> failed = false;
};

/// The list of events that a command waits for, and where its own goes.
struct Waits {
  cl_uint count = 0;
  const cl_event* list = nullptr;
  cl_event* event = nullptr;
};

/// Submits a command's one task. It holds the objects that the task needs.
using Action = std::function<void(Session&, const Submission&)>;

/// Waits for all commands so far. Returns false if one has failed since the last call.
bool finish_commands(Queue& queue);

/// Checks the waits and queues a command. One without an action only marks its place.
void enqueue(Queue& queue, cl_command_type type, const Waits& waits, Action action, bool blocking = false);

}  // namespace clsel::icd
