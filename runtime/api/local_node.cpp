#include "api/local_node.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <future>

#include "node/leases.hpp"
#include "node/quarantine.hpp"
#include "opencl/clock.hpp"
#include "opencl/confinement.hpp"
#include "opencl/drivers.hpp"
#include "opencl/facts.hpp"
#include "store/store.hpp"
#include "transport/child.hpp"

namespace clsel {
namespace {

constexpr double listing_patience_seconds = 12;
constexpr double probing_patience_seconds = 19;
// Starting a process and a driver alone takes about this long.
constexpr double least_probe_seconds = 0.15;

std::string file_stamp(const std::string& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0) return "missing";
  return fmt::format("{} {}.{}", file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
}

// Others change from one command to the next, and each new listing would start the drivers once more.
bool may_steer_drivers(std::string_view variable) {
  constexpr std::array words{"CL_", "DEVICE", "GPU", "DRIVER", "DISPLAY"};
  constexpr std::array prefixes{"LD_",  "CUDA", "NV",   "__NV",    "AMD",    "ROC", "HSA_", "HIP_",    "ZE_",
                                "NEO",  "IGC_", "LP_",  "GALLIUM", "MESA",   "DRI", "IRIS", "RADEON",  "CLOVER",
                                "CLVK", "VK_",  "OMP_", "HWLOC",   "ONEAPI", "TBB", "MALI", "OCLGRIND"};
  return std::ranges::any_of(words, [&](const char* word) { return variable.find(word) != variable.npos; }) ||
         std::ranges::any_of(prefixes, [&](const char* prefix) { return variable.starts_with(prefix); });
}

// Drivers and batch systems hide devices by variables of their own, by cgroups and by affinity masks.
std::string surroundings() {
  std::vector<std::string> parts;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name = std::string_view(*entry).substr(0, std::string_view(*entry).find('='));
    if (may_steer_drivers(name)) parts.emplace_back(*entry);
  }
  std::ranges::sort(parts);
  for (const char* file : {"/proc/sys/kernel/random/boot_id", "/proc/self/cgroup"}) {
    std::ifstream stream(file);
    std::getline(stream, parts.emplace_back(), '\0');
  }
  for (const std::int32_t core : allowed_cores()) parts.push_back(std::to_string(core));
  return fingerprint(join(parts, "\n"));
}

struct Listing {
  Inventory inventory;
  bool harmful = false;
};

store::Key listing_key(const std::string& driver, const std::string& around) {
  return {fingerprint(host_name() + "\n" + driver), around};
}

std::string driver_stamp(const std::string& driver, const Inventory& inventory) {
  return file_stamp(inventory.devices.empty() ? driver : inventory.devices[0].driver);
}

std::optional<Inventory> stored_listing(const std::string& driver, const std::string& around) {
  const auto record = store::load_driver(listing_key(driver, around));
  if (!record || record->file_stamp != driver_stamp(driver, record->inventory)) return std::nullopt;
  // Earlier releases asked devices less.
  const auto is_brief = [](const DeviceFacts& device) { return device.capabilities.answers.empty(); };
  if (std::ranges::any_of(record->inventory.devices, is_brief)) return std::nullopt;
  return record->inventory;
}

Listing meet_driver(const std::string& driver, const std::string& around) {
  auto answer = ask_child(ListDevices{driver}, listing_patience_seconds, 2 * listing_patience_seconds);
  if (const auto* lost = std::get_if<ChildLost>(&answer)) {
    store::save_driver(listing_key(driver, "harmful"), {});
    return {{{}, {{driver, lost->reason, host_name()}}}, true};
  }
  const auto& inventory = std::get<Inventory>(std::get<Message>(answer));
  store::save_driver(listing_key(driver, around), {inventory, driver_stamp(driver, inventory)});
  return {inventory, false};
}

store::Key profile_key(const DeviceFacts& device) {
  return {state_key(device), fmt::format("probes {}, driver {}", probe_version, file_stamp(device.driver))};
}

// Right results outrank a quick start, so a limit that is known to exist holds even where no self-test has run.
Profile unmeasured(const DeviceFacts& device) {
  return {.limit = std::string(device.name.starts_with("llvmpipe") ? loop_limit : "")};
}

void apply_tenancy(std::vector<DeviceFacts>& devices) {
  if (const auto confinement = find_confinement()) {
    const std::vector<std::string> ids = confinement->ids();
    std::erase_if(devices, [&](const DeviceFacts& device) { return std::ranges::count(ids, device.id) == 0; });
    std::ranges::sort(devices, {}, [&](const DeviceFacts& device) { return std::ranges::find(ids, device.id); });
  }
  const node::Folder folder = node::Folder::as_found();
  const node::Leases leases(folder);
  const node::Quarantine quarantine(folder);
  for (DeviceFacts& device : devices) {
    leases.mark(device);
    device.quarantine = quarantine.reason(device.id);
  }
}

}  // namespace

LocalInventory list_local_devices(bool use_stored) {
  const DriverList drivers = installed_drivers();
  const std::string around = surroundings();
  std::vector<std::future<Listing>> listings;
  for (const std::string& driver : drivers.libraries) {
    if (const auto stored = use_stored ? stored_listing(driver, around) : std::nullopt) {
      listings.push_back(std::async(std::launch::deferred, [stored] { return Listing{*stored, false}; }));
    } else {
      listings.push_back(std::async(std::launch::async, meet_driver, driver, around));
    }
  }
  LocalInventory local;
  std::vector<Inventory> parts{{{}, drivers.skipped}};
  for (std::size_t i = 0; i < listings.size(); ++i) {
    Listing listing = listings[i].get();
    parts.push_back(std::move(listing.inventory));
    local.has_harmful_driver = local.has_harmful_driver || listing.harmful;
    if (!listing.harmful) local.safe_drivers.push_back(drivers.libraries[i]);
  }
  static_cast<Inventory&>(local) = merge(parts);
  apply_tenancy(local.devices);
  return local;
}

Inventory list_leased_devices() {
  std::vector<Inventory> parts;
  const std::string around = surroundings();
  for (const std::string& driver : installed_drivers().libraries) {
    // The others may never get work, and loading a CPU driver alone takes 30 ms.
    const std::optional<Inventory> stored = parts.empty() ? std::nullopt : stored_listing(driver, around);
    const Inventory& own = parts.emplace_back(stored ? *stored : list_driver(driver));
    if (!stored && parts.size() > 1 && own.skipped.empty())
      store::save_driver(listing_key(driver, around), {own, driver_stamp(driver, own)});
  }
  Inventory inventory = merge(parts);
  apply_tenancy(inventory.devices);
  return inventory;
}

ImageFormats local_image_formats(const DeviceFacts& device) {
  const store::Key key = profile_key(device);
  if (auto stored = store::load_image_formats(key)) return {std::move(*stored)};
  auto answer = ask_child(ListImageFormats{device}, listing_patience_seconds, 2 * listing_patience_seconds);
  if (std::holds_alternative<ChildLost>(answer)) return {};
  ImageFormats found = std::get<ImageFormats>(std::get<Message>(std::move(answer)));
  store::save_image_formats(key, found.formats);
  return found;
}

Profile probe_local_device(const ProbeDevice& request) {
  const store::Key key = profile_key(request.device);
  const auto fallback = [&] { return store::load_profile(key).value_or(unmeasured(request.device)); };
  if (request.budget_seconds < least_probe_seconds || off_limits(request.device)) return fallback();
  if (const auto stored = request.use_stored ? store::load_profile(key) : std::nullopt) return *stored;

  const double budget_end = now() + request.budget_seconds;
  const store::ProbeLock lock(request.device.host, std::min(120.0, request.budget_seconds));
  if (const auto stored = request.use_stored ? store::load_profile(key) : std::nullopt) return *stored;
  auto answer = ask_child(request, probing_patience_seconds, budget_end - now());
  const auto* lost = std::get_if<ChildLost>(&answer);
  if (lost != nullptr && lost->out_of_budget) return fallback();
  Profile profile = lost != nullptr ? Profile{.failure = lost->reason} : std::get<Profile>(std::get<Message>(answer));
  // A failure may pass, as when another job fills the card, so it is not remembered.
  profile.failure.empty() ? store::save_profile(key, profile) : store::remove_profile(key);
  return profile;
}

}  // namespace clsel
