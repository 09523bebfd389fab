#include "opencl/events.hpp"

namespace clsel::cl {

cl_int status_of(cl_event event) {
  return number_from<cl_int>([&](std::size_t size, void* value, std::size_t* out) {
    return api(event).clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, size, value, out);
  });
}

void wait_for(cl_event event, std::string_view what) {
  const cl_int waited = api(event).clWaitForEvents(1, &event);
  const cl_int status = status_of(event);
  if (status < 0) fail(Fault::failed, "{} ended with {}", what, status_name(status));
  check(waited, "clWaitForEvents");
}

void wait_for(const Events& events, std::string_view what) {
  for (const Event& event : events) wait_for(event.get(), what);
}

void outwait(const Events& events) {
  for (const Event& held : events) {
    cl_event event = held.get();
    api(event).clWaitForEvents(1, &event);
  }
}

Stamps stamps_of(const Events& events) {
  if (events.empty()) return {};
  const auto stamp = [](cl_event event, cl_profiling_info what) {
    return number_from<cl_ulong>([&](std::size_t size, void* value, std::size_t* out) {
      return api(event).clGetEventProfilingInfo(event, what, size, value, out);
    });
  };
  const cl_ulong begin = stamp(events.front().get(), CL_PROFILING_COMMAND_START);
  const cl_ulong end = stamp(events.back().get(), CL_PROFILING_COMMAND_END);
  if (end <= begin + 10) return {};
  return {1e-9 * static_cast<double>(begin), 1e-9 * static_cast<double>(end)};
}

}  // namespace clsel::cl
