#include "opencl/ram.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "model/error.hpp"
#include "model/text.hpp"

namespace clsel {
namespace {

struct Cgroup {
  std::string path;
  std::uint64_t most_bytes = 0;
  std::uint64_t used_bytes = 0;
};

// Those that enclose the process and have a limit, in either version's files.
std::vector<Cgroup> limiting_cgroups() {
  namespace fs = std::filesystem;
  std::vector<Cgroup> found;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool old = line.find(":memory:") != std::string::npos;
    if (!old && !line.starts_with("0::")) continue;
    const fs::path root = old ? "/sys/fs/cgroup/memory" : "/sys/fs/cgroup";
    for (fs::path path = line.substr(line.find('/') + 1);; path = path.parent_path()) {
      Cgroup group{root / path};
      if (std::ifstream(root / path / (old ? "memory.limit_in_bytes" : "memory.max")) >> group.most_bytes &&
          std::ifstream(root / path / (old ? "memory.usage_in_bytes" : "memory.current")) >> group.used_bytes)
        found.push_back(std::move(group));
      if (!path.has_relative_path()) break;
    }
  }
  return found;
}

}  // namespace

RamLimits ram_limits() {
  RamLimits limits{static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE))};
  if (const char* given = std::getenv("CLSEL_MEMORY"); given != nullptr && *given != '\0') {
    try {
      const double bytes = std::clamp(parse_size(given), 1.0, static_cast<double>(limits.host_bytes));
      return {limits.host_bytes, static_cast<std::uint64_t>(bytes), std::to_string(getpid())};
    } catch (const Error& error) {
      reject("CLSEL_MEMORY: {}", error.what());
    }
  }
  limits.group_bytes = limits.host_bytes;
  for (const Cgroup& group : limiting_cgroups()) {
    if (group.most_bytes < limits.group_bytes) limits = {limits.host_bytes, group.most_bytes, group.path};
  }
  return limits;
}

std::optional<std::uint64_t> free_ram_bytes() {
  std::ifstream info("/proc/meminfo");
  for (std::string line; std::getline(info, line);) {
    if (!line.starts_with("MemAvailable:")) continue;
    std::uint64_t bytes = std::stoull(line.substr(line.find(':') + 1)) << 10U;
    for (const Cgroup& group : limiting_cgroups())
      bytes = std::min(bytes, group.most_bytes - std::min(group.most_bytes, group.used_bytes));
    return bytes;
  }
  return std::nullopt;
}

}  // namespace clsel
