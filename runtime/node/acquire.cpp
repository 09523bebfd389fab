#include "node/acquire.hpp"

#include <unistd.h>

#include <thread>

#include "model/error.hpp"
#include "model/text.hpp"
#include "node/quarantine.hpp"
#include "opencl/clock.hpp"

namespace clsel::node {
namespace {

using Ids = std::vector<std::string>;

std::size_t local_rank() {
  for (const char* name : {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}) {
    if (const char* value = std::getenv(name)) return std::strtoul(value, nullptr, 10);
  }
  return 0;
}

// The rank settles ties, so that processes differ even if they do not overlap in time.
Ids rotated(Ids devices, const Leases& leases, const std::string& allocation) {
  const auto starts = [&](const std::string& device) {
    return std::ranges::count_if(
        leases.all(), [&](const Lease& lease) { return lease.within == allocation && lease.devices[0] == device; });
  };
  std::rotate(devices.begin(), devices.begin() + static_cast<std::ptrdiff_t>(local_rank() % devices.size()),
              devices.end());
  std::rotate(devices.begin(), std::ranges::min_element(devices, {}, starts), devices.end());
  return devices;
}

// Adds a line to `obstacles` for each device that it leaves out.
Ids available(const Ids& candidates, const Leases& leases, const Quarantine& quarantine, bool shared,
              std::string& obstacles) {
  Ids devices;
  for (const std::string& device : candidates) {
    const std::vector<Lease> others = leases.others_on(device);
    const auto holder = std::ranges::find_if(others, [&](const Lease& other) { return !shared || !other.shared; });
    if (const std::string reason = quarantine.reason(device); !reason.empty()) {
      obstacles += fmt::format("\n  {} is quarantined: {}", device, reason);
    } else if (holder != others.end()) {
      obstacles += fmt::format("\n  {} is leased to {}", device, holder_of(*holder));
    } else {
      devices.push_back(device);
    }
  }
  std::ranges::stable_sort(devices, {}, [&](const std::string& device) { return leases.others_on(device).size(); });
  return devices;
}

}  // namespace

void wait_for_turn(double seconds, const std::function<std::string()>& attempt) {
  const double start = now();
  for (std::string reason = attempt(); !reason.empty(); reason = attempt()) {
    if (now() - start >= seconds) throw Error(Fault::busy, reason);
    std::this_thread::sleep_for(std::chrono::duration<double>(std::clamp((now() - start) / 20, 1e-3, 0.1)));
  }
}

HeldLease acquire(std::span<const Device> devices, const LeaseRequest& request) {
  Lease all;
  for (const Device& device : devices) all.add(device.facts);
  const Ids& candidates = all.devices;
  std::optional<HeldLease> held;
  wait_for_turn(request.wait_seconds, [&]() -> std::string {
    const Folder folder = Folder::for_changes();
    const Leases leases(folder, request.job.empty() ? current_job() : request.job);
    leases.sweep(folder);
    const std::optional<Lease>& allocation = leases.allocation();
    Lease lease{.identities = all.identities,
                .shared = request.shared,
                .user = request.user,
                .job = request.job,
                .command = request.command};
    if (!request.job.empty()) lease.expires = wall_time() + request.lifetime_seconds;
    std::string obstacles;
    if (allocation && !request.job.empty()) {
      if (allocation->job != request.job) reject("a job's lease cannot be acquired under clsel exec");
      if (allocation->owner == geteuid()) {
        lease.devices = allocation->devices;
        lease.identities.insert(allocation->identities.begin(), allocation->identities.end());
        lease.shared = allocation->shared;
        lease.user = allocation->user;
        held.emplace(folder, lease);
        folder.remove("lease", allocation->id);
        return {};
      }
      if (geteuid() != 0) reject("job {} has a lease already, which only root can renew", request.job);
    }
    if (allocation && request.job.empty()) {
      lease.within = allocation->id;
      lease.shared = lease.shared || allocation->shared;
      lease.devices = rotated(candidates, leases, allocation->id);
    } else {
      lease.devices = available(candidates, leases, Quarantine(folder), request.shared, obstacles);
    }
    const std::size_t count = request.count > 0 ? request.count : lease.within.empty() ? 1 : candidates.size();
    if (lease.devices.size() < count) {
      return fmt::format("{} came free within {:g} s (see --wait):{}",
                         count == 1 ? "no device" : fmt::format("fewer than {} devices", count), request.wait_seconds,
                         obstacles);
    }
    lease.devices.resize(count);
    if (lease.within.empty())
      std::ranges::sort(lease.devices, {}, [&](const std::string& id) { return std::ranges::find(candidates, id); });
    held.emplace(folder, lease);
    return {};
  });
  return std::move(held).value();
}

}  // namespace clsel::node
