#include "api/amd_ids.hpp"

#include <fmt/core.h>

#include <fstream>

#include "model/text.hpp"
#include "refusal.hpp"

using namespace clsel;

TEST_CASE("AMD cards that differ in their PCI domain keep their ids when a cgroup hides one") {
  namespace fs = std::filesystem;
  std::string name = fs::temp_directory_path() / "clsel-kfd-XXXXXX";
  const fs::path root = mkdtemp(name.data());
  fs::create_directories(root / "dev/dri");
  for (const int node : {0, 1, 2}) {
    const fs::path folder = root / "sys/class/kfd/kfd/topology/nodes" / std::to_string(node);
    fs::create_directories(folder);
    // The first is the CPU.
    std::ofstream(folder / "properties") << fmt::format(
        "simd_count {}\ndomain {}\nlocation_id 512\ndrm_render_minor {}\n", 912 * node, node - (node > 0 ? 1 : 0),
        127 + node);
    if (node == 0) continue;
    const fs::path card = root / fmt::format("sys/bus/pci/devices/000{}:02:00.0", node - 1);
    fs::create_directories(card);
    fs::create_symlink("../amdgpu", card / "driver");
    std::ofstream(root / fmt::format("dev/dri/renderD{}", 127 + node)).put(0);
  }
  const auto listed = [&](std::size_t count) {
    std::vector<DeviceFacts> cards(
        count, {.id = "amd-0", .pci = "0000:02:00.0", .extensions = {"cl_amd_device_attribute_query"}});
    REQUIRE(settle_amd_ids(cards, amd_cards_of_kernel(root)));
    return cards;
  };
  const std::vector<DeviceFacts> both = listed(2);
  CHECK(both[0].id != both[1].id);
  CHECK(both[1].pci == "0001:02:00.0");
  // As the first release made it.
  CHECK(both[1].id == "amd-" + fingerprint("1\n0000:02:00.0\n").substr(8));
  fs::remove(root / "dev/dri/renderD128");
  CHECK(listed(1)[0].id == both[1].id);
  fs::remove_all(root);
}
