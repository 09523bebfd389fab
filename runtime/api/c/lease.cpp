#include "api/c/boundary.hpp"
#include "api/leasing.hpp"
#include "api/local_node.hpp"
#include "model/text.hpp"
#include "node/convoy.hpp"

using namespace clsel;

struct clsel_lease {
  node::HeldLease held;
};

struct clsel_convoy {
  node::Convoy convoy;
};

clsel_status clsel_lease_acquire(const clsel_options* options, size_t count, clsel_sharing sharing, double wait_seconds,
                                 clsel_lease** lease) {
  return c::guarded([&] {
    c::required(lease, "lease") = nullptr;
    const bool shared = c::enumerated<clsel_sharing>(sharing, CLSEL_SHARED, "clsel_sharing") == CLSEL_SHARED;
    Leased leased =
        lease_devices(list_local_devices(Asking::after_changes), c::selection_options(c::options_or_default(options)),
                      {count, shared, wait_seconds, program_invocation_short_name}, own_workload_name());
    *lease = new clsel_lease{std::move(leased.held)};
    c::set_message(join(leased.warnings, "\n").c_str());
  });
}

void clsel_lease_release(clsel_lease* lease) { delete lease; }

clsel_status clsel_convoy_begin(double wait_seconds, clsel_convoy** convoy) {
  return c::guarded([&] {
    c::required(convoy, "convoy") = nullptr;
    if (!(wait_seconds >= 0)) reject("the wait is 0 seconds or more, not {}", wait_seconds);
    const std::vector<std::string> devices = node::Leases().own_devices();
    if (devices.empty()) reject("a convoy needs a lease; acquire one, or run under clsel exec --shared");
    *convoy = new clsel_convoy{{devices, wait_seconds}};
  });
}

void clsel_convoy_end(clsel_convoy* convoy) { delete convoy; }
