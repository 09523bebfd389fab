#pragma once

#include <algorithm>
#include <map>
#include <optional>

#include "model/device.hpp"
#include "node/folder.hpp"

namespace clsel::node {

/// A claim on some devices, by a process or by a batch job.
struct Lease {
  std::string id;
  std::vector<std::string> devices;  ///< Best first.
  /// Of those that are cards, by their ids. Containers of one node give them ids of their own.
  std::map<std::string, std::string> identities;
  bool shared = false;
  std::uint32_t user = 0;
  std::string job;     ///< Empty for a process's lease, which has a `pid` instead.
  std::string within;  ///< The lease that these devices are a part of.
  std::int32_t pid = 0;
  std::string command;
  double since = 0;    ///< Seconds since 1970.
  double expires = 0;  ///< The same, for a job.
  std::string boot;
  std::string pid_space;
  std::string process_start;
  CLSEL_FIELDS(id, devices, identities, shared, user, job, within, pid, command, since, expires, boot, pid_space,
               process_start)

  uid_t owner = 0;  ///< Of its record. Only root can lease for another user.
  bool has(const std::string& device) const { return std::ranges::count(devices, device) > 0; }
  void add(const DeviceFacts& device);
};

/// As in "job 12 of alice".
std::string holder_of(const Lease& lease);

/// The batch job that the environment names, if any.
std::string current_job();

/// The live leases of the node at one moment, and this process's place among them.
class Leases {
 public:
  explicit Leases(const Folder& folder = Folder::as_found(), const std::string& job = current_job());

  const std::vector<Lease>& all() const { return all_; }
  /// The lease that this process runs inside: that of its `clsel exec`, else its job's. In a login that names no
  /// job, the user's newest job counts.
  const std::optional<Lease>& allocation() const { return allocation_; }
  /// What this process has leased itself, else its allocation's devices. Empty if it has neither.
  std::vector<std::string> own_devices() const;
  /// The leases on a device, apart from the allocation and what lies within another lease.
  std::vector<Lease> others_on(const std::string& device) const;
  /// Sets `leased` and `shared`.
  void mark(DeviceFacts& device) const;
  /// Removes those records of ended leases that this user may.
  void sweep(const Folder& folder) const;

 private:
  std::optional<Lease> find_allocation(const std::string& job) const;
  std::string outermost(const Lease& lease) const;

  std::vector<Lease> all_;
  std::vector<std::string> ended_;
  std::optional<Lease> allocation_;
};

/// A lease that lasts until this is destroyed, or its process ends.
class HeldLease {
 public:
  /// Records it, for this process unless it names a job.
  HeldLease(const Folder& folder, Lease lease);
  HeldLease(HeldLease&&) = default;
  ~HeldLease();

  const Lease& lease() const { return lease_; }
  /// Lets it outlast this object, and an `exec`.
  void keep();

 private:
  Lease lease_;
  Descriptor lock_;
};

/// Ends a job's leases, and returns whether it had any. Refuses another user's.
bool release_job(const std::string& job);

}  // namespace clsel::node
