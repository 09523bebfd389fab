#include "opencl/seat.hpp"

#include <mutex>
#include <set>

namespace clsel {
namespace {

struct Seating {
  std::mutex mutex;
  std::set<std::pair<std::string, unsigned>> taken;
};

// A worker that hangs may outlive the program's static objects.
Seating& seating() {
  static auto* const all = new Seating;
  return *all;
}

}  // namespace

// PoCL's device version ends in what its builds depend on.
Seat::Seat(cl_device_id device) : kind_(cl::text_from(cl::about(device, CL_DEVICE_VERSION))) {
  if (!contains_ignoring_case(kind_, "pocl")) return;
  const std::lock_guard lock(seating().mutex);
  while (!seating().taken.emplace(kind_, number_).second) ++number_;
}

Seat::~Seat() {
  const std::lock_guard lock(seating().mutex);
  seating().taken.erase({kind_, number_});
}

// A macro would not survive until the link. Programs may not use names that start with two underscores.
std::string Seat::mark() const {
  return number_ == 0 ? "" : fmt::format("\n\n__constant int __clsel_seat = {};\n", number_);
}

}  // namespace clsel
