#pragma once

#include <vector>

#include "opencl/cl.hpp"

namespace clsel::cl {

using Event = std::shared_ptr<_cl_event>;
/// Of commands in one in-order queue, oldest first.
using Events = std::vector<Event>;

/// CL_COMPLETE, more while the command is under way, and less if it has failed.
cl_int status_of(cl_event event);

/// Throws when `what`, the command behind the event, has failed.
void wait_for(cl_event event, std::string_view what);
void wait_for(const Events& events, std::string_view what);

/// Waits until they are over, however they end.
void outwait(const Events& events);

/// Seconds on a device's own clock.
struct Stamps {
  double begin = 0;
  double end = 0;
  double seconds() const { return end - begin; }
};

/// From the start of the first command to the end of the last. Both are 0 for no events, for a queue without
/// profiling, and where the driver's profiling is fake.
Stamps stamps_of(const Events& events);

}  // namespace clsel::cl
