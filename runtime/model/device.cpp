#include "model/device.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "model/text.hpp"

namespace clsel {
namespace {

// Equal names prove nothing. A UUID outranks the PCI address within one driver, because the partitions of one card
// share an address; two drivers may derive different UUIDs for one card, so there the address decides.
bool same_card(const DeviceFacts& a, const DeviceFacts& b) {
  if (a.id == b.id) return true;
  if (a.driver == b.driver) return false;
  return (!a.uuid.empty() && a.uuid == b.uuid) || (!a.pci.empty() && a.pci == b.pci);
}

}  // namespace

std::string_view name_of(DeviceType type) {
  return type == DeviceType::cpu ? "cpu" : type == DeviceType::gpu ? "gpu" : "accelerator";
}

std::string_view hardware_id(std::string_view id) { return id.substr(0, id.find('@')); }

std::string id_on_host(std::string_view id, std::string_view identity, std::string_view host) {
  return fmt::format("{}-{}", id.substr(0, id.find('-')), fingerprint(fmt::format("{}\n{}", identity, host)).substr(8));
}

std::string_view id_in_driver(const DeviceFacts& device) {
  return device.listed_id.empty() ? hardware_id(device.id) : device.listed_id;
}

std::string full_name(const DeviceFacts& device) {
  return device.board.empty() ? device.name : fmt::format("{}, {}", device.board, device.name);
}

std::string describe(const DeviceFacts& device) { return fmt::format("{} ({})", full_name(device), device.id); }

bool share_cores(const DeviceFacts& a, const DeviceFacts& b) {
  return a.host == b.host &&
         std::find_first_of(a.cores.begin(), a.cores.end(), b.cores.begin(), b.cores.end()) != a.cores.end();
}

bool alike(const DeviceFacts& a, const DeviceFacts& b) {
  return a.compute_units == b.compute_units && a.name == b.name && a.board == b.board &&
         a.driver_version == b.driver_version;
}

// Some drivers call every board "AMD Radeon Graphics". A CPU's units and memory are those of its process.
bool same_model(const DeviceFacts& a, const DeviceFacts& b) {
  return a.name == b.name && a.board == b.board &&
         (a.type == DeviceType::cpu || (a.compute_units == b.compute_units && a.clock_mhz == b.clock_mhz &&
                                        a.memory_bytes >> 28U == b.memory_bytes >> 28U));
}

double kernel_threads(const Device& device) {
  // Other load on the host makes a measurement fall short, never over.
  const double measured = std::ceil(device.profile.busy_cores - 0.2);
  const double most = std::max(1.0, static_cast<double>(device.facts.cores.size()));
  return std::clamp<double>(device.profile.busy_cores > 0 ? measured : device.facts.compute_units, 1, most);
}

std::size_t staging_threads(const DeviceFacts& device) { return std::clamp<std::size_t>(device.cores.size(), 1, 16); }

std::string state_key(const DeviceFacts& device) {
  std::string identity = fmt::format("{}\n{}\n{}", device.host, device.driver_version, device.compute_units);
  if (device.type == DeviceType::cpu) {
    for (const std::int32_t core : device.cores) identity += fmt::format(" {}", core);
  }
  return fmt::format("{}-{}", hardware_id(device.id), fingerprint(identity));
}

Inventory merge(const std::vector<Inventory>& parts) {
  Inventory all;
  std::set<std::tuple<std::string, std::string, std::string>> reported;
  const auto skip = [&](const Skipped& entry) {
    if (reported.emplace(entry.host, entry.driver, entry.reason).second) all.skipped.push_back(entry);
  };
  std::set<std::pair<std::string, std::int32_t>> rank_has;  // Two sources may name one driver.
  std::map<std::string, std::vector<const DeviceFacts*>> kept_on_host;
  for (const Inventory& part : parts) {
    std::for_each(part.skipped.begin(), part.skipped.end(), skip);
    for (const DeviceFacts& device : part.devices) {
      auto& kept = kept_on_host[device.host];
      const bool is_cpu = device.type == DeviceType::cpu;
      const auto twin = std::find_if(kept.begin(), kept.end(), [&](const DeviceFacts* other) {
        return is_cpu ? other->id == device.id : other->type != DeviceType::cpu && same_card(*other, device);
      });
      if (twin == kept.end()) {
        kept.push_back(&device);
        rank_has.emplace(device.id, device.rank);
        all.devices.push_back(device);
      } else if ((*twin)->driver != device.driver) {
        skip({device.driver, fmt::format("its {} is the same device as {}", device.name, describe(**twin)),
              device.host});
      } else if (is_cpu && rank_has.emplace(device.id, device.rank).second) {
        all.devices.push_back(device);
        all.devices.back().id += fmt::format("@{}", device.rank);
      }
    }
  }
  return all;
}

}  // namespace clsel
