#include "model/cores.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "model/tuning.hpp"

namespace clsel {

bool compete(const CoreUse& a, const CoreUse& b) {
  return a.pool == b.pool && a.kernel_share + b.kernel_share > tuning::most_core_share;
}

std::vector<CoreUse> core_use(std::span<const Device> devices) {
  std::vector<std::size_t> parent(devices.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](std::size_t i) {
    while (parent[i] != i) i = parent[i] = parent[parent[i]];
    return i;
  };
  std::map<std::pair<std::string_view, std::int32_t>, std::size_t> first_user;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    for (const std::int32_t core : devices[i].facts.cores) {
      const std::size_t other = first_user.try_emplace({devices[i].facts.host, core}, i).first->second;
      parent[root(i)] = root(other);
    }
  }
  std::vector<double> pool_cores(devices.size());
  for (const auto& [core, user] : first_user) ++pool_cores[root(user)];

  std::vector<CoreUse> uses(devices.size());
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const DeviceFacts& facts = devices[i].facts;
    uses[i].pool = root(i);
    if (facts.cores.empty()) continue;
    if (facts.type == DeviceType::cpu) {
      uses[i].kernel_share = kernel_threads(devices[i]) / pool_cores[root(i)];
    } else {
      uses[i].feed_share = static_cast<double>(staging_threads(facts)) / pool_cores[root(i)];
    }
  }
  return uses;
}

}  // namespace clsel
