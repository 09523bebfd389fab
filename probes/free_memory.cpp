#include "probes/free_memory.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "probes/nvml.hpp"

namespace clsel::probes {
namespace {

namespace fs = std::filesystem;

// The least that any enclosing cgroup has left, in either version's files.
std::uint64_t within_cgroups(std::uint64_t bytes) {
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool old = line.find(":memory:") != std::string::npos;
    if (!old && !line.starts_with("0::")) continue;
    const fs::path root = old ? "/sys/fs/cgroup/memory" : "/sys/fs/cgroup";
    for (fs::path group = line.substr(line.find('/') + 1);; group = group.parent_path()) {
      std::uint64_t most = 0;
      std::uint64_t used = 0;
      if (std::ifstream(root / group / (old ? "memory.limit_in_bytes" : "memory.max")) >> most &&
          std::ifstream(root / group / (old ? "memory.usage_in_bytes" : "memory.current")) >> used) {
        bytes = std::min(bytes, most - std::min(most, used));
      }
      if (!group.has_relative_path()) break;
    }
  }
  return bytes;
}

std::optional<std::uint64_t> free_on_host() {
  std::ifstream info("/proc/meminfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("MemAvailable:")) return within_cgroups(std::stoull(line.substr(line.find(':') + 1)) << 10U);
  }
  return std::nullopt;
}

}  // namespace

bool shares_host_memory(const Rig& rig) {
  return rig.facts.type == DeviceType::cpu ||
         cl::number_from<cl_bool>(cl::about(rig.context.device(), CL_DEVICE_HOST_UNIFIED_MEMORY)) == CL_TRUE;
}

std::optional<std::uint64_t> free_memory(const Rig& rig) {
  if (shares_host_memory(rig)) return free_on_host();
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
