#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "virtual/objects.hpp"

namespace clsel {
class Session;
}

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
  std::weak_ptr<Event> last;  ///< The sequencer's, like the next.
  std::atomic<bool> failed = false;
};

/// The list of events that a command waits for, and where its own goes.
struct Waits {
  cl_uint count = 0;
  const cl_event* list = nullptr;
  cl_event* event = nullptr;
};

/// A command's work. It holds the objects that it needs.
using Action = std::function<void(Session&)>;

/// Checks the waits and queues a command. The action of a launch only starts it; any other is done when it returns.
void enqueue(Queue& queue, cl_command_type type, const Waits& waits, Action action, bool blocking = false,
             bool launches = false);

}  // namespace clsel::icd
