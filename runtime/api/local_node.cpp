#include "api/local_node.hpp"

#include <algorithm>
#include <future>

#include "api/listing.hpp"
#include "node/leases.hpp"
#include "node/quarantine.hpp"
#include "opencl/clock.hpp"
#include "opencl/confinement.hpp"
#include "opencl/drivers.hpp"
#include "opencl/ram.hpp"
#include "store/store.hpp"
#include "transport/child.hpp"

namespace clsel {
namespace {

constexpr double longest_turn_seconds = 120;
// Starting a process and a driver alone takes about this long.
constexpr double least_probe_seconds = 0.15;

store::Key profile_key(const DeviceFacts& device) {
  return {state_key(device), fmt::format("probes {}, driver {}", probe_version, file_stamp(device.driver))};
}

// Unlike its speed, a device's rightness does not depend on the cores that drive it.
store::Key test_key(DeviceFacts device) {
  device.cores.clear();
  device.compute_units = 0;
  return profile_key(device);
}

store::Key model_key(const DeviceFacts& device) {
  return {fingerprint(join({device.platform, full_name(device)}, "\n")), device.driver_version};
}

std::optional<Profile> stored_verdict(const DeviceFacts& device) {
  const auto profile = store::load_profile(profile_key(device));
  return profile ? profile : store::load_self_test(test_key(device));
}

// Nothing if the time ran out. A failure may pass, as when another job fills the card, so it is not remembered.
std::optional<Profile> ask_device(const ProbeDevice& request, double seconds) {
  auto answer = ask_child(request, probing_patience_seconds, seconds);
  const auto* lost = std::get_if<ChildLost>(&answer);
  if (lost != nullptr && lost->out_of_budget) return std::nullopt;
  Profile profile = lost != nullptr ? Profile{.failure = lost->reason} : std::get<Profile>(std::get<Message>(answer));
  if (profile.faulty()) {
    store::remove_profile(profile_key(request.device));
    store::remove_self_test(test_key(request.device));
  }
  return profile;
}

Profile self_test(ProbeDevice request) {
  if (auto stored = stored_verdict(request.device)) return std::move(*stored);
  const store::Key key = test_key(request.device);
  const store::ProbeLock lock(key.name, longest_turn_seconds);
  if (auto stored = stored_verdict(request.device)) return std::move(*stored);
  request.depth = ProbeDepth::test;
  Profile profile = ask_device(request, HUGE_VAL).value();
  if (profile.failure.empty()) store::save_self_test(key, profile);
  return profile;
}

Profile time_device(const ProbeDevice& request) {
  const store::Key key = profile_key(request.device);
  if (request.budget_seconds < least_probe_seconds) return self_test(request);
  const double budget_end = now() + request.budget_seconds;
  const store::ProbeLock lock(request.device.host, std::min(longest_turn_seconds, request.budget_seconds));
  if (const auto stored = request.use_stored ? store::load_profile(key) : std::nullopt) return *stored;
  const std::optional<Profile> profile = ask_device(request, budget_end - now());
  if (profile && profile->failure.empty()) store::save_profile(key, *profile);
  return profile ? *profile : self_test(request);
}

// What a stored listing does not say.
void add_present_state(std::vector<DeviceFacts>& devices) {
  if (const auto confinement = find_confinement()) {
    const std::vector<std::string> ids = confinement->ids();
    std::erase_if(devices, [&](const DeviceFacts& device) { return std::ranges::count(ids, device.id) == 0; });
    std::ranges::sort(devices, {}, [&](const DeviceFacts& device) { return std::ranges::find(ids, device.id); });
  }
  const node::Folder folder = node::Folder::as_found();
  const node::Leases leases(folder);
  const node::Quarantine quarantine(folder);
  const RamLimits ram = ram_limits();
  for (DeviceFacts& device : devices) {
    device.ram = ram;
    device.tunings = store::load_tunings(model_key(device)).value_or(GemmTunings{});
    leases.mark(device);
    device.quarantine = quarantine.reason(device.id);
  }
}

// Under a mask, another card may be listed with the id that a member has.
Inventory members_of(const Confinement& confinement, const std::string& driver) {
  Inventory inventory = list_driver(driver);
  for (DeviceFacts& device : std::exchange(inventory.devices, {})) {
    const auto member = std::ranges::find(confinement.devices, device.id, [](const Confinement::Member& one) {
      return one.listed_id.empty() ? one.id : one.listed_id;
    });
    if (member == confinement.devices.end()) continue;
    device.id = member->id;
    device.listed_id = member->listed_id;
    inventory.devices.push_back(std::move(device));
  }
  return inventory;
}

}  // namespace

LocalInventory list_local_devices(Asking asking) {
  const DriverList drivers = installed_drivers();
  const std::string around = surroundings();
  std::vector<std::future<Listing>> listings;
  for (const std::string& driver : drivers.libraries) {
    const auto stored = asking == Asking::always ? std::nullopt : stored_listing(driver, around);
    if (stored && (asking == Asking::in_process ? still_lists(driver, *stored) : shows_in_surroundings(*stored))) {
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
  add_present_state(local.devices);
  return local;
}

Inventory list_leased_devices() {
  std::vector<Inventory> parts;
  const std::string around = surroundings();
  const Confinement confinement = find_confinement().value();
  for (const std::string& driver : confinement.drivers()) {
    // The others may never get work, and loading a CPU driver alone takes 30 ms.
    const std::optional<Inventory> stored = parts.empty() ? std::nullopt : stored_listing(driver, around);
    parts.push_back(stored ? *stored : members_of(confinement, driver));
  }
  Inventory inventory = merge(parts);
  add_present_state(inventory.devices);
  return inventory;
}

ImageFormats local_image_formats(const DeviceFacts& device) {
  const store::Key key = profile_key(device);
  if (auto stored = store::load_image_formats(key)) return {std::move(*stored)};
  auto answer = ask_child(ListImageFormats{device}, probing_patience_seconds, 2 * probing_patience_seconds);
  if (std::holds_alternative<ChildLost>(answer)) return {};
  ImageFormats found = std::get<ImageFormats>(std::get<Message>(std::move(answer)));
  store::save_image_formats(key, found.formats);
  return found;
}

Tuned tune_local_device(Tune request) {
  const store::ProbeLock lock(request.device.host, longest_turn_seconds);
  GemmTunings tunings = store::load_tunings(model_key(request.device)).value_or(GemmTunings{});
  GemmTuning& stored = request.fp64 ? tunings.dgemm : tunings.sgemm;
  GemmSearch search(request.device.type == DeviceType::cpu, request.fp64, stored.parameters);
  const double end = now() + request.seconds;
  for (std::size_t tried = 0; const auto parameters = search.next(); ++tried) {
    // CLBlast's own parameters and the likeliest others are timed however short the time is.
    if (tried >= 2 && now() >= end) break;
    request.parameters = *parameters;
    const auto answer = ask_child(request, probing_patience_seconds, tried >= 2 ? end - now() : HUGE_VAL);
    const auto* lost = std::get_if<ChildLost>(&answer);
    Tuned timed = lost != nullptr ? Tuned{.error = lost->reason} : std::get<Tuned>(std::get<Message>(answer));
    if (tried == 0 && !timed.error.empty()) return timed;
    search.record(*parameters, timed.tuning.gflops);
  }
  stored = search.best();
  store::save_tunings(model_key(request.device), tunings);
  return {search.best()};
}

Profile probe_local_device(const ProbeDevice& request) {
  if (off_limits(request.device)) return stored_verdict(request.device).value_or(Profile{});
  if (request.depth == ProbeDepth::test) return self_test(request);
  if (request.depth == ProbeDepth::times) return time_device(request);
  std::optional<store::ProbeLock> lock;
  if (request.depth == ProbeDepth::figures) lock.emplace(request.device.host, longest_turn_seconds);
  return ask_device(request, request.budget_seconds).value_or(Profile{});
}

}  // namespace clsel
