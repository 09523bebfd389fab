#include "probes/free_memory.hpp"

#include "opencl/ram.hpp"
#include "probes/nvml.hpp"

namespace clsel::probes {

bool shares_host_memory(const Rig& rig) {
  return rig.facts.type == DeviceType::cpu ||
         cl::number_from<cl_bool>(cl::about(rig.context.device(), CL_DEVICE_HOST_UNIFIED_MEMORY)) == CL_TRUE;
}

std::optional<std::uint64_t> free_memory(const Rig& rig) {
  if (shares_host_memory(rig)) return free_ram_bytes();
  if (const auto card = find_nvml_card(rig.facts)) {
    struct {  // nvmlMemory_t
      unsigned long long total, free, used;
    } memory{};
    // A card that is cut into instances would answer for all of them.
    const bool whole = card->call("nvmlDeviceGetMemoryInfo", card->handle, &memory) &&
                       memory.total < rig.facts.memory_bytes + rig.facts.memory_bytes / 4;
    if (whole) return memory.free;
  }
  // In KiB: all that is free, and its largest block.
  std::array<std::size_t, 2> amd{};
  if (rig.facts.has_extension("cl_amd_device_attribute_query") &&
      cl::about(rig.context.device(), CL_DEVICE_GLOBAL_FREE_MEMORY_AMD)(sizeof amd, amd.data(), nullptr) ==
          CL_SUCCESS) {
    return amd[0] << 10U;
  }
  return std::nullopt;
}

}  // namespace clsel::probes
