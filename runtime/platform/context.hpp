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

  std::vector<cl_context_properties> properties;
  Notify notify = nullptr;
  void* user_data = nullptr;

  /// Tells the program's callback, or else standard error. OpenCL's codes alone would hide the cause.
  void report(const std::string& message) const;
};

struct Event;

struct Queue : Object<Queue, cl_command_queue, CL_INVALID_COMMAND_QUEUE> {
  std::shared_ptr<Context> context;
  cl_command_queue_properties properties = 0;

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

/// Checks the waits and queues a command. One without an action only marks its place.
void enqueue(Queue& queue, cl_command_type type, const Waits& waits, Action action, bool blocking = false);

}  // namespace clsel::icd
