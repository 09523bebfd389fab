#include "platform/backend.hpp"

namespace clsel::icd {
namespace {

Sequencer& sequencer() { return Backend::get().sequencer; }

std::vector<std::shared_ptr<Event>> events_of(cl_uint count, const cl_event* list, const Context* context,
                                              cl_int invalid) {
  std::vector<std::shared_ptr<Event>> events;
  for (cl_event handle : std::span(list, count)) {
    events.push_back(Event::of(handle, invalid).shared_from_this());
    require(events.back()->context.get() == (context != nullptr ? context : events.front()->context.get()),
            CL_INVALID_CONTEXT);
  }
  return events;
}

void wait_for_events(cl_uint count, const cl_event* list) {
  require(count > 0 && list != nullptr);
  bool all_right = true;
  for (const auto& event : events_of(count, list, nullptr, CL_INVALID_EVENT)) {
    sequencer().wait(*event);
    all_right = all_right && event->status == CL_COMPLETE;
  }
  require(all_right, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
}

void event_info(cl_event handle, cl_event_info what, std::size_t room, void* value, std::size_t* size) {
  Event& event = Event::of(handle);
  const Answer answer{room, value, size};
  switch (what) {
    case CL_EVENT_COMMAND_QUEUE: return answer.as<cl_command_queue>(event.owner ? event.owner->handle() : nullptr);
    case CL_EVENT_CONTEXT: return answer.as<cl_context>(event.context->handle());
    case CL_EVENT_COMMAND_TYPE: return answer.as<cl_command_type>(event.type);
    case CL_EVENT_REFERENCE_COUNT: return answer.as<cl_uint>(event.references());
    case CL_EVENT_COMMAND_EXECUTION_STATUS:
      if (event.status > CL_COMPLETE) sequencer().poll(event);
      return answer.as<cl_int>(event.status);
    default: throw Refusal{CL_INVALID_VALUE};
  }
}

void profiling_info(cl_event handle, cl_profiling_info what, std::size_t room, void* value, std::size_t* size) {
  const Event& event = Event::of(handle);
  require(event.timed && event.status == CL_COMPLETE, CL_PROFILING_INFO_NOT_AVAILABLE);
  require(what >= CL_PROFILING_COMMAND_QUEUED && what <= CL_PROFILING_COMMAND_COMPLETE);
  Answer{room, value, size}.as<cl_ulong>(
      event.times[std::min<cl_uint>(what, CL_PROFILING_COMMAND_END) - CL_PROFILING_COMMAND_QUEUED]);
}

cl_event create_user_event(cl_context context) {
  const auto event = std::make_shared<Event>();
  event->context = Context::share(context);
  event->status = CL_SUBMITTED;
  return event->publish();
}

void set_user_status(cl_event handle, cl_int status) {
  Event& event = Event::of(handle);
  require(!event.queue, CL_INVALID_EVENT);
  require(status <= CL_COMPLETE);
  require(sequencer().end_user_event(event, status), CL_INVALID_OPERATION);
}

void set_callback(cl_event handle, cl_int status, void(CL_CALLBACK* function)(cl_event, cl_int, void*),
                  void* user_data) {
  Event& event = Event::of(handle);
  require(function != nullptr && status >= CL_COMPLETE && status <= CL_SUBMITTED);
  sequencer().add_callback(event, {status, function, user_data});
}

std::vector<std::shared_ptr<Event>> living_commands(const Queue& queue) {
  std::vector<std::shared_ptr<Event>> commands;
  for (const std::weak_ptr<Event>& entry : queue.since_barrier) {
    if (std::shared_ptr<Event> command = entry.lock()) commands.push_back(std::move(command));
  }
  return commands;
}

// In a queue that is out of order, only barriers and markers without a list add to a command's waits.
void place_out_of_order(Queue& queue, const std::shared_ptr<Event>& event) {
  event->queue = std::make_shared<Queue>();
  const bool is_barrier = event->type == CL_COMMAND_BARRIER;
  if ((is_barrier || event->type == CL_COMMAND_MARKER) && event->waits.empty()) {
    event->waits = living_commands(queue);
    if (is_barrier) queue.since_barrier.clear();
  } else if (std::shared_ptr<Event> barrier = queue.barrier.lock()) {
    event->waits.push_back(std::move(barrier));
  }
  if (is_barrier) queue.barrier = event;
  if (queue.since_barrier.size() == queue.since_barrier.capacity())
    std::erase_if(queue.since_barrier, [](const std::weak_ptr<Event>& entry) { return entry.expired(); });
  queue.since_barrier.push_back(event);
}

template <cl_command_type Type>
void mark(cl_command_queue queue, cl_uint count, const cl_event* list, cl_event* event) {
  enqueue(Queue::of(queue), Type, {count, list, event}, {});
}

void old_marker(cl_command_queue queue, cl_event* event) {
  require(event != nullptr);
  mark<CL_COMMAND_MARKER>(queue, 0, nullptr, event);
}

void old_barrier(cl_command_queue queue) { mark<CL_COMMAND_BARRIER>(queue, 0, nullptr, nullptr); }

void old_wait(cl_command_queue queue, cl_uint count, const cl_event* list) {
  require(count > 0 && list != nullptr);
  mark<CL_COMMAND_BARRIER>(queue, count, list, nullptr);
}

}  // namespace

bool finish_commands(Queue& queue) {
  std::vector<std::shared_ptr<Event>> commands;
  if (!queue.in_order()) sequencer().in_turn([&] { commands = living_commands(queue); });
  for (const std::shared_ptr<Event>& command : commands) sequencer().wait(*command);
  sequencer().wait(queue);
  return !queue.failed.exchange(false);
}

void enqueue(Queue& queue, cl_command_type type, const Waits& waits, Action action, bool blocking) {
  require((waits.count == 0) == (waits.list == nullptr), CL_INVALID_EVENT_WAIT_LIST);
  const auto event = std::make_shared<Event>();
  event->waits = events_of(waits.count, waits.list, queue.context.get(), CL_INVALID_EVENT_WAIT_LIST);
  event->context = queue.context;
  event->named_waits = event->waits.size();
  event->queue = event->owner = queue.shared_from_this();
  event->type = type;
  event->timed = waits.event != nullptr && (queue.properties & CL_QUEUE_PROFILING_ENABLE) != 0;
  event->action = std::move(action);
  if (queue.in_order()) {
    sequencer().submit(event);
  } else {
    // Another thread's command may name this one only once the sequencer has it.
    sequencer().in_turn([&] {
      place_out_of_order(queue, event);
      sequencer().submit(event);
    });
  }
  if (blocking) sequencer().wait(*event);
  const cl_int status = blocking ? event->status : event->refusal;
  require(status != CL_OUT_OF_RESOURCES && (status >= CL_COMPLETE || !blocking), status);
  if (waits.event != nullptr) *waits.event = event->publish();
}

void add_event_entries(cl_icd_dispatch& table) {
  table.clWaitForEvents = entry<wait_for_events>;
  table.clGetEventInfo = entry<event_info>;
  table.clGetEventProfilingInfo = entry<profiling_info>;
  table.clRetainEvent = entry<Event::retain>;
  table.clReleaseEvent = entry<Event::release>;
  table.clCreateUserEvent = entry<create_user_event>;
  table.clSetUserEventStatus = entry<set_user_status>;
  table.clSetEventCallback = entry<set_callback>;
  table.clEnqueueMarkerWithWaitList = entry<mark<CL_COMMAND_MARKER>>;
  table.clEnqueueBarrierWithWaitList = entry<mark<CL_COMMAND_BARRIER>>;
  table.clEnqueueMarker = entry<old_marker>;
  table.clEnqueueBarrier = entry<old_barrier>;
  table.clEnqueueWaitForEvents = entry<old_wait>;
}

}  // namespace clsel::icd
