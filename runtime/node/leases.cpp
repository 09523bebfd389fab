#include "node/leases.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "model/error.hpp"
#include "opencl/confinement.hpp"
#include "opencl/facts.hpp"
#include "store/json.hpp"

namespace clsel::node {

// Argument-dependent lookup finds these for a Lease.
using clsel::from_json;  // NOLINT(misc-unused-using-decls)
using clsel::to_json;    // NOLINT(misc-unused-using-decls)

namespace {

constexpr std::string_view kind = "lease";

std::string text_of(const std::string& path) {
  std::string text;
  std::ifstream file(path);
  std::getline(file, text, '\0');
  return std::string(trim(text));
}

std::string boot_id() { return text_of("/proc/sys/kernel/random/boot_id"); }

std::string pid_space() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/ns/pid", ignored);
}

// Tells a process from an earlier one with its id. Empty for one that is hidden, or whose first thread has ended.
std::string start_of(pid_t pid) {
  const std::string text = text_of(fmt::format("/proc/{}/stat", pid));
  const std::vector<std::string> fields = split(text.substr(text.rfind(')') + 1), ' ');
  return fields.size() < 20 || fields[0] == "Z" ? "" : fields[19];
}

// The lock alone would not do: a program may close it, and children that outlive the program inherit it.
bool process_lives(const Lease& lease, bool locked) {
  if (lease.pid <= 0 || lease.pid_space != pid_space()) return locked;
  if (kill(lease.pid, 0) != 0 && errno == ESRCH) return false;
  const std::string start = start_of(lease.pid);
  return start.empty() ? locked : start == lease.process_start;
}

std::optional<Lease> live_lease(const Folder::Record& record) {
  try {
    auto lease = parse_json(record.text).get<Lease>();
    const auto identities = std::exchange(lease.identities, {});
    for (std::string& device : lease.devices) {
      const auto card = identities.find(device);
      if (card != identities.end())
        lease.identities[device = id_on_host(device, card->second, host_name())] = card->second;
    }
    lease.id = record.id;
    lease.owner = record.owner;
    if (record.owner != 0) lease.user = record.owner;
    const bool lives = lease.job.empty() ? process_lives(lease, record.locked) : wall_time() < lease.expires;
    return lives && lease.boot == boot_id() && !lease.devices.empty() ? std::optional(lease) : std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

bool is_this_process(const Lease& lease) {
  return lease.pid == getpid() && lease.owner == geteuid() && lease.pid_space == pid_space();
}

}  // namespace

void Lease::add(const DeviceFacts& device) {
  devices.push_back(device.id);
  if (device.type != DeviceType::cpu) identities[device.id] = device.identity;
}

std::string holder_of(const Lease& lease) {
  return lease.job.empty() ? fmt::format("process {} of {}", lease.pid, user_name(lease.user))
                           : fmt::format("job {} of {}", printable(lease.job), user_name(lease.user));
}

std::string current_job() {
  for (const char* name : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"}) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return {};
}

Leases::Leases(const Folder& folder, const std::string& job) {
  for (const Folder::Record& record : folder.read(kind)) {
    std::optional<Lease> lease = live_lease(record);
    lease ? all_.push_back(std::move(*lease)) : ended_.push_back(record.id);
  }
  std::ranges::stable_sort(all_, {}, &Lease::since);
  allocation_ = find_allocation(job);
}

std::optional<Lease> Leases::find_allocation(const std::string& job) const {
  const std::optional<Confinement> confinement = find_confinement();
  std::optional<Lease> found;
  for (const Lease& lease : all_) {
    if (confinement && lease.id == confinement->lease) return lease;
    const bool mine = lease.user == geteuid();
    const bool fits = job.empty() ? mine && !lease.job.empty() : lease.job == job && (mine || geteuid() == 0);
    // What root has leased for a job stands, whatever a user has recorded under the same name.
    if (fits && (!found || job.empty() || lease.owner == 0 || found->owner != 0)) found = lease;
  }
  return found;
}

std::string Leases::outermost(const Lease& lease) const {
  const Lease* outer = &lease;
  for (std::size_t depth = 0; depth < all_.size(); ++depth) {
    const auto parent = std::ranges::find(all_, outer->within, &Lease::id);
    if (parent == all_.end()) break;
    outer = &*parent;
  }
  return outer->id;
}

std::vector<std::string> Leases::own_devices() const {
  std::vector<std::string> devices;
  for (const Lease& lease : all_) {
    if (is_this_process(lease) && (!allocation_ || lease.id != allocation_->id))
      devices.insert(devices.end(), lease.devices.begin(), lease.devices.end());
  }
  return devices.empty() && allocation_ ? allocation_->devices : devices;
}

std::vector<Lease> Leases::others_on(const std::string& device) const {
  std::vector<Lease> others;
  for (const Lease& lease : all_) {
    if (lease.has(device) && outermost(lease) == lease.id && (!allocation_ || outermost(*allocation_) != lease.id))
      others.push_back(lease);
  }
  return others;
}

void Leases::mark(DeviceFacts& device) const {
  const std::vector<std::string> own = own_devices();
  device.shared = std::ranges::any_of(all_, [&](const Lease& lease) { return lease.shared && lease.has(device.id); });
  if (std::ranges::count(own, device.id) > 0) return;
  if (!own.empty()) device.leased = "it is outside the lease of this job or process";
  for (const Lease& other : others_on(device.id)) {
    if (!other.shared) device.leased = "it is leased to " + holder_of(other);
  }
}

void Leases::sweep(const Folder& folder) const {
  for (const std::string& id : ended_) folder.remove(kind, id);
}

HeldLease::HeldLease(const Folder& folder, Lease lease) : lease_(std::move(lease)) {
  lease_.since = wall_time();
  lease_.boot = boot_id();
  if (lease_.job.empty()) {
    lease_.user = geteuid();
    lease_.pid = getpid();
    lease_.pid_space = pid_space();
    lease_.process_start = start_of(getpid());
  }
  Json json = lease_;
  json.erase("id");
  json["format"] = json_format;
  std::tie(lease_.id, lock_) = folder.add(kind, to_text(json));
}

HeldLease::~HeldLease() {
  if (lock_ && (lease_.pid == 0 || lease_.pid == getpid())) Folder::as_found().remove(kind, lease_.id);
}

void HeldLease::keep() {
  // A shell's redirections reuse the descriptors below 10.
  if (lease_.job.empty()) fcntl(lock_.get(), F_DUPFD, 20);
  lock_ = Descriptor();
}

bool release_job(const std::string& job) {
  const Folder folder = Folder::for_changes();
  const Leases leases(folder, job);
  leases.sweep(folder);
  bool released = false;
  std::string refused;
  for (const Lease& lease : leases.all()) {
    if (lease.job != job) continue;
    folder.remove(kind, lease.id) ? void(released = true) : void(refused = user_name(lease.owner));
  }
  if (!released && !refused.empty()) reject("only {} or root can release the lease of job {}", refused, job);
  return released;
}

}  // namespace clsel::node
