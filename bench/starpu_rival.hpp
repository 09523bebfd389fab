#pragma once

#include "workload.hpp"

namespace bench {

/// StarPU on the OpenCL devices alone, with one of its policies. One at a time. It is paused between runs.
class StarPu {
 public:
  StarPu(const char* policy, bool asynchronous_copies, Results& results);
  StarPu(const StarPu&) = delete;
  StarPu& operator=(const StarPu&) = delete;
  ~StarPu();

  double run(unsigned chunks);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bench
