#include "node/affinity.hpp"

#include <hwloc.h>
#include <sched.h>

#include <algorithm>
#include <memory>
#include <utility>

namespace clsel::node {
namespace {

using Cores = std::vector<std::int32_t>;

// One runs the program, and one the driver's threads. A CPU device beside the card has better use for more.
constexpr std::size_t cores_for_a_card = 2;

// None if that is not known.
Cores cores_near(std::span<const DeviceFacts> devices) {
  if (devices.empty() || std::ranges::any_of(devices, [](const DeviceFacts& device) { return device.pci.empty(); }))
    return {};
  hwloc_topology_t made = nullptr;
  if (hwloc_topology_init(&made) != 0) return {};
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> topology(made, hwloc_topology_destroy);
  hwloc_topology_set_type_filter(made, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
  // These would open every driver, bad ones included.
  for (const char* component : {"opencl", "cuda", "nvml", "rsmi", "levelzero", "gl"})
    hwloc_topology_set_components(made, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
  if (hwloc_topology_load(made) != 0) return {};

  Cores near;
  for (const DeviceFacts& device : devices) {
    hwloc_obj_t card = hwloc_get_pcidev_by_busidstring(made, device.pci.c_str());
    if (card == nullptr) return {};
    for (const std::int32_t core : device.cores) {
      if (hwloc_bitmap_isset(hwloc_get_non_io_ancestor_obj(made, card)->cpuset, static_cast<unsigned>(core)) != 0)
        near.push_back(core);
    }
  }
  return near;
}

}  // namespace

void bind_near(std::span<const DeviceFacts> devices) { bind_to(cores_near(devices)); }

void bind_to(std::span<const std::int32_t> cores) {
  std::array<cpu_set_t, 8> mask{};
  for (const std::int32_t core : cores) CPU_SET_S(static_cast<std::size_t>(core), sizeof mask, mask.data());
  if (!cores.empty()) sched_setaffinity(0, sizeof mask, mask.data());
}

std::vector<Cores> divide_cores(std::span<const DeviceFacts> devices) {
  const auto is_cpu = [](const DeviceFacts& device) { return device.type == DeviceType::cpu; };
  std::vector<Cores> wanted;
  for (const DeviceFacts& device : devices) {
    wanted.push_back(cores_near({&device, 1}));
    if (wanted.back().empty()) wanted.back() = device.cores;
  }
  std::vector<Cores> given(devices.size());
  for (const bool cpus : {false, true}) {
    for (std::size_t i = 0; i < devices.size(); ++i) {
      if (is_cpu(devices[i]) != cpus) continue;
      std::size_t share = wanted[i].size() / static_cast<std::size_t>(std::ranges::count(wanted, wanted[i]));
      if (!cpus && std::ranges::any_of(devices, is_cpu)) share = std::min(share, cores_for_a_card);
      given[i] = std::exchange(wanted[i], {});
      given[i].resize(std::min(given[i].size(), std::max<std::size_t>(share, 1)));
      for (Cores& other : wanted)
        std::erase_if(other, [&](std::int32_t core) { return std::ranges::count(given[i], core) > 0; });
    }
  }
  return given;
}

}  // namespace clsel::node
