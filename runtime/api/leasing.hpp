#pragma once

#include "api/choice.hpp"
#include "node/acquire.hpp"

namespace clsel {

struct Leased {
  node::HeldLease held;
  std::vector<Device> devices;  ///< In the lease's order.
  std::vector<std::string> warnings;
};

/// Leases some of this node's devices. Selection counts those that others hold too, so a request waits for a good
/// device rather than take a poor one. `workload` names the work, if that is known.
Leased lease_devices(Inventory inventory, SelectionOptions options, const node::LeaseRequest& request,
                     const std::string& workload = {});

/// Leases all that are selected, unless there is a count. A request that cannot wait makes do without others' devices.
Leased lease_selected(Inventory inventory, SelectionOptions options, const node::LeaseRequest& request,
                      const std::string& workload);

}  // namespace clsel
