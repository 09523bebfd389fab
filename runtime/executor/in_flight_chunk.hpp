#pragma once

#include "executor/bound_run.hpp"
#include "executor/device_buffers.hpp"
#include "opencl/events.hpp"

namespace clsel {

/// What one Run holds on its device, and the commands that its steps have left under way there.
struct InFlightChunk {
  Views views;
  cl::Events uploads;
  cl::Events kernels;
  cl::Events downloads;
  bool started = false;  ///< The kernel may have written something.
  bool refilled = false;
  double waiting_seconds = 0;  ///< For earlier commands, before a kernel that runs alone.
  double compile_seconds = 0;
  std::map<std::size_t, cl::Owned<cl_mem>> originals;  ///< Of the private copies that are merged, by their places.
  cl::Owned<cl_mem> marks_buffer;
  std::vector<std::string> partials;  ///< As in Finished, like the next.
  std::string marks;
};

/// Times the commands that no thread has waited for, by the device's own clock. Flights come in their order.
class ChunkTimer {
 public:
  /// The flight has just ended, `now` seconds after its Run came. `timing` has the steps as the host saw them.
  void amend(const InFlightChunk& flight, double now, ChunkTiming& timing);

 private:
  double last_kernel_end_ = 0;
};

}  // namespace clsel
