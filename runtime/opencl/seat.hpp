#pragma once

#include <string>

#include "opencl/cl.hpp"

namespace clsel {

/// PoCL can abort when two queues of a process run the same build of a kernel at once, one of them at a global offset:
/// it counts references to the two variants on one of them. So like devices of PoCL each hold a seat, and build texts
/// that differ by it.
class Seat {
 public:
  explicit Seat(cl_device_id device);
  Seat(const Seat&) = delete;
  Seat& operator=(const Seat&) = delete;
  ~Seat();

  /// To append to one unit of each program. Empty for the first seat, and for other drivers.
  std::string mark() const;

 private:
  std::string kind_;
  unsigned number_ = 0;
};

}  // namespace clsel
