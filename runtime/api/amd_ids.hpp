#pragma once

// ROCm gives a card no UUID, and its PCI address without the domain. Cards that differ only in that are told apart by
// their order, which a visibility mask or a cgroup changes. So their ids come from the whole node's cards.

#include <filesystem>

#include "model/device.hpp"

namespace clsel {

/// The variables that hide cards from ROCm's OpenCL, in the order in which they apply.
inline constexpr std::array amd_masks{"ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"};

/// One that ROCm finds before it applies the masks.
struct AmdCard {
  std::string pci;
  std::size_t twins_before = 0;  ///< The node's cards whose address differs at most in a lower domain.
  std::string uuid;              ///< As a mask names it; may be empty.
};

/// Whether the device is known only by such an address.
bool lacks_pci_domain(const DeviceFacts& device);

/// From the kernel's driver. `root` holds sys and dev.
std::vector<AmdCard> amd_cards_of_kernel(const std::filesystem::path& root = "/");
/// From what a driver lists without masks.
std::vector<AmdCard> amd_cards_of(const std::vector<DeviceFacts>& unmasked);

/// Gives the devices that a driver has listed the ids that they have without masks. Changes nothing and returns false
/// unless they are just the `cards` that the masks leave.
bool settle_amd_ids(std::vector<DeviceFacts>& listed, std::vector<AmdCard> cards);

}  // namespace clsel
