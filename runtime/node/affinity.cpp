#include "node/affinity.hpp"

#include <hwloc.h>
#include <sched.h>

#include <algorithm>
#include <memory>

namespace clsel::node {

void bind_near(std::span<const DeviceFacts> devices) {
  if (devices.empty() || std::ranges::any_of(devices, [](const DeviceFacts& device) { return device.pci.empty(); }))
    return;
  hwloc_topology_t made = nullptr;
  if (hwloc_topology_init(&made) != 0) return;
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> topology(made, hwloc_topology_destroy);
  hwloc_topology_set_type_filter(made, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
  // These would open every driver, bad ones included.
  for (const char* component : {"opencl", "cuda", "nvml", "rsmi", "levelzero", "gl"})
    hwloc_topology_set_components(made, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
  if (hwloc_topology_load(made) != 0) return;

  std::array<cpu_set_t, 8> mask{};
  for (const DeviceFacts& device : devices) {
    hwloc_obj_t card = hwloc_get_pcidev_by_busidstring(made, device.pci.c_str());
    if (card == nullptr) return;
    for (const std::int32_t core : device.cores) {
      if (hwloc_bitmap_isset(hwloc_get_non_io_ancestor_obj(made, card)->cpuset, static_cast<unsigned>(core)) != 0)
        CPU_SET_S(static_cast<std::size_t>(core), sizeof mask, mask.data());
    }
  }
  if (CPU_COUNT_S(sizeof mask, mask.data()) > 0) sched_setaffinity(0, sizeof mask, mask.data());
}

}  // namespace clsel::node
