#pragma once

#include "api/survey.hpp"
#include "node/acquire.hpp"

namespace clsel {

struct Leased {
  node::HeldLease held;
  std::vector<Device> devices;  ///< In the lease's order.
  std::vector<std::string> warnings;
};

/// Leases some of this node's devices. Selection counts those that others hold too, so a request waits for a good
/// device rather than take a poor one.
Leased lease_devices(Inventory inventory, SelectionOptions options, const node::LeaseRequest& request);

}  // namespace clsel
