#pragma once

#include <functional>
#include <span>

#include "node/leases.hpp"

namespace clsel::node {

struct LeaseRequest {
  std::size_t count = 0;  ///< 0 for one device, or within an allocation for all of them.
  bool shared = false;
  double wait_seconds = 0;
  std::string command;
  std::string job;  ///< Empty for this process. The rest is for a job only.
  std::uint32_t user = 0;
  double lifetime_seconds = 0;
};

/// Leases the best `devices` that are free, or with `shared` the least subscribed. Within an allocation it takes
/// that one's devices, starting at the one at which the fewest processes start. A job that has a lease gets a new
/// one on the same devices.
HeldLease acquire(std::span<const Device> devices, const LeaseRequest& request);

/// Calls `attempt` until it returns nothing. After `seconds` its last answer, a reason, is thrown.
void wait_for_turn(double seconds, const std::function<std::string()>& attempt);

}  // namespace clsel::node
