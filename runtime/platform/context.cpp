// Contexts and their queues.

#include <set>

#include "platform/backend.hpp"

namespace clsel::icd {
namespace {

cl_context make_context(const cl_context_properties* properties, Context::Notify notify, void* user_data) {
  require(notify != nullptr || user_data == nullptr);
  const auto context = std::make_shared<Context>();
  std::set<cl_context_properties> seen;
  for (const cl_context_properties* next = properties; next != nullptr && *next != 0; next += 2) {
    require((*next == CL_CONTEXT_PLATFORM || *next == CL_CONTEXT_INTEROP_USER_SYNC) && seen.insert(*next).second,
            CL_INVALID_PROPERTY);
    require(*next != CL_CONTEXT_PLATFORM || next[1] == reinterpret_cast<cl_context_properties>(the_platform()),
            CL_INVALID_PLATFORM);
    context->properties.insert(context->properties.end(), next, next + 2);
  }
  if (properties != nullptr) context->properties.push_back(0);
  context->notify = notify;
  context->user_data = user_data;
  Backend::get().sequencer.if_open([](Session& session) { session.open_best_device(); });
  return context->publish();
}

cl_context create_context(const cl_context_properties* properties, cl_uint count, const cl_device_id* devices,
                          Context::Notify notify, void* user_data) {
  require(count > 0);
  check_devices(count, devices);
  return make_context(properties, notify, user_data);
}

cl_context context_from_type(const cl_context_properties* properties, cl_device_type type, Context::Notify notify,
                             void* user_data) {
  cl_uint count = 0;
  const cl_int status = table().clGetDeviceIDs(nullptr, type, 0, nullptr, &count);
  require(status == CL_SUCCESS, status);
  return make_context(properties, notify, user_data);
}

// A program may end without its exit handlers.
void release_context(cl_context context) {
  const bool last = Context::of(context).references() == 1;
  Context::release(context);
  if (last) Backend::get().write_reports();
}

void context_info(cl_context handle, cl_context_info what, std::size_t room, void* value, std::size_t* size) {
  Context& context = Context::of(handle);
  const Answer answer{room, value, size};
  switch (what) {
    case CL_CONTEXT_REFERENCE_COUNT: return answer.as<cl_uint>(context.references());
    case CL_CONTEXT_NUM_DEVICES: return answer.as<cl_uint>(1);
    case CL_CONTEXT_DEVICES: return answer.as<cl_device_id>(the_device());
    case CL_CONTEXT_PROPERTIES: return answer.list(context.properties);
    default: throw Refusal{CL_INVALID_VALUE};
  }
}

void set_context_destructor(cl_context handle, void(CL_CALLBACK* function)(cl_context, void*), void* user_data) {
  Context& context = Context::of(handle);
  require(function != nullptr);
  const std::lock_guard lock(context.mutex);
  context.destructors.emplace_back(function, user_data);
}

cl_command_queue create_queue(cl_context context, cl_device_id device, cl_command_queue_properties properties) {
  const auto queue = std::make_shared<Queue>();
  queue->context = Context::share(context);
  require(device == the_device(), CL_INVALID_DEVICE);
  require((properties & ~cl_ulong{CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE}) == 0);
  queue->properties = properties;
  return queue->publish();
}

cl_command_queue queue_with_properties(cl_context context, cl_device_id device, const cl_ulong* list) {
  const std::vector<cl_ulong> given = property_list(list);
  const bool any = given.size() > 1;
  const bool on_device = any && given[0] == CL_QUEUE_PROPERTIES && (given[1] & CL_QUEUE_ON_DEVICE) != 0;
  require(!on_device, CL_INVALID_QUEUE_PROPERTIES);
  require(!any || (given[0] == CL_QUEUE_PROPERTIES && given.size() == 3));
  cl_command_queue queue = create_queue(context, device, any ? given[1] : 0);
  Queue::of(queue).property_list = given;
  return queue;
}

void queue_info(cl_command_queue handle, cl_command_queue_info what, std::size_t room, void* value, std::size_t* size) {
  Queue& queue = Queue::of(handle);
  const Answer answer{room, value, size};
  switch (what) {
    case CL_QUEUE_CONTEXT: return answer.as<cl_context>(queue.context->handle());
    case CL_QUEUE_DEVICE: return answer.as<cl_device_id>(the_device());
    case CL_QUEUE_REFERENCE_COUNT: return answer.as<cl_uint>(queue.references());
    case CL_QUEUE_PROPERTIES: return answer.as<cl_command_queue_properties>(queue.properties);
    case CL_QUEUE_PROPERTIES_ARRAY: return answer.list(queue.property_list);
    case CL_QUEUE_DEVICE_DEFAULT: return answer.as<cl_command_queue>(nullptr);
    case CL_QUEUE_SIZE: throw Refusal{CL_INVALID_COMMAND_QUEUE};
    default: throw Refusal{CL_INVALID_VALUE};
  }
}

// Commands start as soon as they can.
void flush(cl_command_queue queue) { Queue::of(queue); }

void finish(cl_command_queue queue) { require(finish_commands(Queue::of(queue)), CL_OUT_OF_RESOURCES); }

}  // namespace

Context::~Context() {
  for (auto next = destructors.rbegin(); next != destructors.rend(); ++next) next->first(handle(), next->second);
}

void Context::report(const std::string& message) const {
  notify != nullptr ? notify(message.c_str(), nullptr, 0, user_data) : fmt::print(stderr, "clsel: {}\n", message);
}

void add_context_entries(cl_icd_dispatch& table) {
  table.clCreateContext = entry<create_context>;
  table.clCreateContextFromType = entry<context_from_type>;
  table.clRetainContext = entry<Context::retain>;
  table.clReleaseContext = entry<release_context>;
  table.clGetContextInfo = entry<context_info>;
  table.clCreateCommandQueue = entry<create_queue>;
  table.clCreateCommandQueueWithProperties = entry<queue_with_properties>;
  table.clSetContextDestructorCallback = entry<set_context_destructor>;
  table.clRetainCommandQueue = entry<Queue::retain>;
  table.clReleaseCommandQueue = entry<Queue::release>;
  table.clGetCommandQueueInfo = entry<queue_info>;
  table.clFlush = entry<flush>;
  table.clFinish = entry<finish>;
}

}  // namespace clsel::icd
