#include "api/amd_ids.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "model/text.hpp"
#include "node/folder.hpp"

namespace clsel {
namespace {

namespace fs = std::filesystem;

std::string_view within_domain(std::string_view pci) { return pci.substr(pci.find(':')); }

std::size_t twins_in_lower_domains(const fs::path& root, const std::string& pci) {
  std::size_t count = 0;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(root / "sys/bus/pci/devices", ignored)) {
    const std::string other = entry.path().filename();
    if (other >= pci || !other.ends_with(within_domain(pci))) continue;
    std::error_code unbound;
    count += fs::read_symlink(entry.path() / "driver", unbound).filename() == "amdgpu" ? 1 : 0;
  }
  return count;
}

// A mask lists indices or the starts of UUIDs, and ends at the first entry that is neither.
std::vector<AmdCard> masked(const std::vector<AmdCard>& cards, std::string_view mask) {
  std::vector<AmdCard> shown;
  std::vector<bool> taken(cards.size());
  for (const std::string& entry : split(lower(mask), ',')) {
    std::size_t i = 0;
    while (i < cards.size() && entry != std::to_string(i) && !cards[i].uuid.starts_with(entry)) ++i;
    if (i == cards.size()) break;
    if (!taken[i]) shown.push_back(cards[i]);
    taken[i] = true;
  }
  return shown;
}

}  // namespace

bool lacks_pci_domain(const DeviceFacts& device) {
  return device.uuid.empty() && !device.pci.empty() && device.has_extension("cl_amd_device_attribute_query") &&
         !device.has_extension("cl_khr_pci_bus_info");
}

std::vector<AmdCard> amd_cards_of_kernel(const fs::path& root) {
  std::vector<AmdCard> cards;
  std::error_code ignored;
  const fs::path nodes = root / "sys/class/kfd/kfd/topology/nodes";
  for (int node = 0; fs::exists(nodes / std::to_string(node), ignored); ++node) {
    std::map<std::string, std::uint64_t> properties;
    std::ifstream file(nodes / std::to_string(node) / "properties");
    for (std::string name; file >> name;) file >> properties[name];
    // A cgroup denies both of these, and ROCm then passes the card over.
    const fs::path render_node = root / fmt::format("dev/dri/renderD{}", properties["drm_render_minor"]);
    if (properties["simd_count"] == 0 || !node::Descriptor(open(render_node.c_str(), O_RDWR | O_CLOEXEC))) continue;
    const std::uint64_t place = properties["location_id"];
    const std::string pci = fmt::format("{:04x}:{:02x}:{:02x}.{:x}", properties["domain"], place >> 8U & 0xFFU,
                                        place >> 3U & 0x1FU, place & 7U);
    const auto partitions = static_cast<std::size_t>(std::ranges::count(cards, pci, &AmdCard::pci));
    cards.push_back({pci, twins_in_lower_domains(root, pci) + partitions,
                     properties["unique_id"] != 0 ? fmt::format("gpu-{:016x}", properties["unique_id"]) : ""});
  }
  return cards;
}

std::vector<AmdCard> amd_cards_of(const std::vector<DeviceFacts>& unmasked) {
  std::vector<AmdCard> cards;
  for (const DeviceFacts& device : unmasked) {
    if (lacks_pci_domain(device))
      cards.push_back({device.pci, static_cast<std::size_t>(std::ranges::count(cards, device.pci, &AmdCard::pci))});
  }
  return cards;
}

bool settle_amd_ids(std::vector<DeviceFacts>& listed, std::vector<AmdCard> cards) {
  for (const char* variable : amd_masks) {
    if (const char* mask = std::getenv(variable); mask != nullptr && *mask != '\0') cards = masked(cards, mask);
  }
  std::vector<DeviceFacts*> own;
  for (DeviceFacts& device : listed) {
    if (lacks_pci_domain(device)) own.push_back(&device);
  }
  const auto fits = [](const DeviceFacts* device, const AmdCard& card) {
    return within_domain(device->pci) == within_domain(card.pci);
  };
  if (!std::ranges::equal(own, cards, fits)) return false;
  for (std::size_t i = 0; i < own.size(); ++i) {
    DeviceFacts& device = *own[i];
    device.identity = fmt::format("{}\n{}", cards[i].twins_before, device.pci);
    device.pci = cards[i].pci;
    if (std::string id = id_on_host(device.id, device.identity, device.host); id != device.id)
      device.listed_id = std::exchange(device.id, std::move(id));
  }
  return true;
}

}  // namespace clsel
