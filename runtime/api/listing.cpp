#include "api/listing.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "api/amd_ids.hpp"
#include "opencl/drivers.hpp"
#include "opencl/facts.hpp"
#include "store/store.hpp"
#include "transport/child.hpp"

namespace clsel {
namespace {

// A driver that is silent for this long while it lists its devices has hung.
constexpr double listing_patience_seconds = 12;

// Others change from one command to the next, and each new listing would start the drivers once more.
bool may_steer_drivers(std::string_view variable) {
  constexpr std::array words{"CL_", "DEVICE", "GPU", "DRIVER", "DISPLAY"};
  constexpr std::array prefixes{"LD_",  "CUDA", "NV",   "__NV",    "AMD",    "ROC", "HSA_", "HIP_",    "ZE_",
                                "NEO",  "IGC_", "LP_",  "GALLIUM", "MESA",   "DRI", "IRIS", "RADEON",  "CLOVER",
                                "CLVK", "VK_",  "OMP_", "HWLOC",   "ONEAPI", "TBB", "MALI", "OCLGRIND"};
  if (variable.starts_with("CLSEL_") || variable.starts_with("OCL_ICD_")) return false;
  return std::ranges::any_of(words, [&](const char* word) { return variable.find(word) != variable.npos; }) ||
         std::ranges::any_of(prefixes, [&](const char* prefix) { return variable.starts_with(prefix); });
}

// A card that comes or goes takes its entries in these folders along.
void add_cards_of_kernel(std::vector<std::string>& parts) {
  std::error_code ignored;
  for (const char* folder :
       {"/dev", "/dev/dri", "/dev/accel", "/dev/nvidia-caps", "/sys/bus/pci/devices", "/proc/driver/nvidia/gpus"}) {
    for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) parts.push_back(entry.path());
  }
}

store::Key listing_key(const std::string& driver, const std::string& around) {
  return {fingerprint(host_name() + "\n" + driver), around};
}

std::string driver_stamp(const std::string& driver, const Inventory& inventory) {
  return file_stamp(inventory.devices.empty() ? driver : inventory.devices[0].driver);
}

std::variant<Message, ChildLost> ask_driver(const ListDevices& request) {
  return ask_child(request, listing_patience_seconds, 2 * listing_patience_seconds);
}

void settle_ids(const std::string& driver, Inventory& inventory) {
  if (std::ranges::none_of(inventory.devices, lacks_pci_domain)) return;
  if (settle_amd_ids(inventory.devices, amd_cards_of_kernel())) return;
  if (std::ranges::none_of(amd_masks, [](const char* mask) { return std::getenv(mask) != nullptr; })) return;
  const auto answer = ask_driver({driver, {amd_masks.begin(), amd_masks.end()}});
  if (const auto* unmasked = std::get_if<Message>(&answer))
    settle_amd_ids(inventory.devices, amd_cards_of(std::get<Inventory>(*unmasked).devices));
}

}  // namespace

std::string file_stamp(const std::string& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0) return "missing";
  return fmt::format("{} {}.{}", file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
}

std::string surroundings() {
  std::vector<std::string> parts;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name = std::string_view(*entry).substr(0, std::string_view(*entry).find('='));
    if (may_steer_drivers(name)) parts.emplace_back(*entry);
  }
  add_cards_of_kernel(parts);
  std::ranges::sort(parts);
  for (const char* file : {"/proc/sys/kernel/random/boot_id", "/proc/self/cgroup"}) {
    std::ifstream stream(file);
    std::getline(stream, parts.emplace_back(), '\0');
  }
  for (const std::int32_t core : allowed_cores()) parts.push_back(std::to_string(core));
  return fingerprint(join(parts, "\n"));
}

std::optional<Inventory> stored_listing(const std::string& driver, const std::string& around) {
  const auto record = store::load_driver(listing_key(driver, around));
  if (!record || record->file_stamp != driver_stamp(driver, record->inventory)) return std::nullopt;
  // Earlier releases asked devices less.
  const auto is_brief = [](const DeviceFacts& device) { return device.identity.empty(); };
  if (std::ranges::any_of(record->inventory.devices, is_brief)) return std::nullopt;
  return record->inventory;
}

bool shows_in_surroundings(const Inventory& inventory) {
  const auto is_cpu = [](const DeviceFacts& device) { return device.type == DeviceType::cpu; };
  return !inventory.devices.empty() && (inventory.uses_device_files || std::ranges::all_of(inventory.devices, is_cpu));
}

bool still_lists(const std::string& driver, const Inventory& inventory) {
  return std::ranges::equal(list_driver(driver).devices, inventory.devices, [](const auto& now, const auto& then) {
    return now.id == id_in_driver(then) && alike(now, then);
  });
}

Listing meet_driver(const std::string& driver, const std::string& around) {
  auto answer = ask_driver({driver});
  if (const auto* lost = std::get_if<ChildLost>(&answer)) {
    store::save_driver(listing_key(driver, "harmful"), {});
    return {{{}, {{driver, lost->reason, host_name()}}}, true};
  }
  Inventory inventory = std::get<Inventory>(std::get<Message>(std::move(answer)));
  settle_ids(driver, inventory);
  store::save_driver(listing_key(driver, around), {inventory, driver_stamp(driver, inventory)});
  return {inventory, false};
}

}  // namespace clsel
