#include "opencl/facts.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <map>

#include "opencl/device_queries.hpp"

namespace clsel {
namespace {

using cl::about;
using cl::number_from;
using cl::text_from;

std::string uuid_of(cl_device_id device, const DeviceFacts& facts) {
  using Uuid = std::array<cl_uchar, CL_UUID_SIZE_KHR>;
  const Uuid uuid =
      facts.has_extension("cl_khr_device_uuid") ? number_from<Uuid>(about(device, CL_DEVICE_UUID_KHR)) : Uuid{};
  std::string text;
  for (std::size_t i = 0; i < uuid.size() && uuid != Uuid{}; ++i) {
    text += fmt::format("{}{:02x}", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", uuid[i]);
  }
  return text;
}

std::string pci_of(cl_device_id device, const DeviceFacts& facts) {
  const auto address = [](unsigned domain, unsigned bus, unsigned slot, unsigned function) {
    return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus & 0xFFU, slot & 0x1FU, function & 7U);
  };
  const auto ask = [&](cl_device_info what, auto& value) {
    return about(device, what)(sizeof value, &value, nullptr) == CL_SUCCESS;
  };
  if (cl_device_pci_bus_info_khr info{};
      facts.has_extension("cl_khr_pci_bus_info") && ask(CL_DEVICE_PCI_BUS_INFO_KHR, info)) {
    return address(info.pci_domain, info.pci_bus, info.pci_device, info.pci_function);
  }
  cl_uint bus = 0;
  cl_uint slot = 0;
  if (facts.has_extension("cl_nv_device_attribute_query") && ask(pci_bus_nv, bus) && ask(pci_slot_nv, slot)) {
    return address(number_from<cl_uint>(about(device, pci_domain_nv)), bus, slot >> 3U, slot);
  }
  // cl_device_topology_amd: a type, 17 unused bytes, then bus, device and function.
  struct {
    cl_uint type;
    std::array<cl_uchar, 20> bytes;
  } topology{};
  if (facts.has_extension("cl_amd_device_attribute_query") && ask(CL_DEVICE_TOPOLOGY_AMD, topology) &&
      topology.type == 1) {
    return address(0, topology.bytes[17], topology.bytes[18], topology.bytes[19]);
  }
  return {};
}

std::vector<std::string> language_features(cl_device_id device) {
  const auto names = [&](cl_device_info what) {
    std::size_t bytes = 0;
    about(device, what)(0, nullptr, &bytes);
    std::vector<cl_name_version> items(bytes / sizeof(cl_name_version));
    if (!items.empty()) about(device, what)(bytes, items.data(), nullptr);
    return items;
  };
  std::vector<std::string> features;
  for (const cl_name_version& language : names(CL_DEVICE_OPENCL_C_ALL_VERSIONS)) {
    if (CL_VERSION_MAJOR(language.version) == 3) features.emplace_back(opencl_c_3);
  }
  for (const cl_name_version& feature : names(CL_DEVICE_OPENCL_C_FEATURES))
    features.emplace_back(feature.name, strnlen(feature.name, sizeof feature.name));
  return features;
}

DeviceFacts describe_device(cl_device_id device) {
  DeviceFacts facts;
  facts.name = printable(text_from(about(device, CL_DEVICE_NAME)));
  facts.vendor = printable(text_from(about(device, CL_DEVICE_VENDOR)));
  facts.platform = printable(text_from(about(cl::platform_of(device), CL_PLATFORM_NAME)));
  facts.driver_version = printable(text_from(about(device, CL_DRIVER_VERSION)));
  const auto type = number_from<cl_device_type>(about(device, CL_DEVICE_TYPE));
  facts.type = (type & CL_DEVICE_TYPE_CPU) != 0   ? DeviceType::cpu
               : (type & CL_DEVICE_TYPE_GPU) != 0 ? DeviceType::gpu
                                                  : DeviceType::accelerator;
  facts.extensions = split(text_from(about(device, CL_DEVICE_EXTENSIONS)), ' ');
  facts.compute_units = number_from<cl_uint>(about(device, CL_DEVICE_MAX_COMPUTE_UNITS));
  facts.clock_mhz = number_from<cl_uint>(about(device, CL_DEVICE_MAX_CLOCK_FREQUENCY));
  facts.memory_bytes = number_from<cl_ulong>(about(device, CL_DEVICE_GLOBAL_MEM_SIZE));
  facts.max_allocation_bytes = number_from<cl_ulong>(about(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE));
  facts.local_memory_bytes = number_from<cl_ulong>(about(device, CL_DEVICE_LOCAL_MEM_SIZE));
  facts.max_group_size = number_from<std::size_t>(about(device, CL_DEVICE_MAX_WORK_GROUP_SIZE));
  std::vector<std::size_t> sizes(std::max(3U, number_from<cl_uint>(about(device, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS))),
                                 1);
  about(device, CL_DEVICE_MAX_WORK_ITEM_SIZES)(sizes.size() * sizeof sizes[0], sizes.data(), nullptr);
  std::copy_n(sizes.begin(), 3, facts.max_local.begin());
  facts.fp64 = facts.has_extension("cl_khr_fp64");
  facts.limits = {number_from<cl_ulong>(about(device, CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE)),
                  number_from<cl_uint>(about(device, CL_DEVICE_MAX_CONSTANT_ARGS)),
                  number_from<std::size_t>(about(device, CL_DEVICE_MAX_PARAMETER_SIZE)),
                  number_from<cl_uint>(about(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN)),
                  number_from<cl_device_fp_config>(about(device, CL_DEVICE_SINGLE_FP_CONFIG)),
                  number_from<cl_device_fp_config>(about(device, CL_DEVICE_DOUBLE_FP_CONFIG))};
  facts.capabilities = {ask_device_queries(device, facts.extensions), language_features(device)};
  if (facts.type == DeviceType::cpu) return facts;

  if (facts.has_extension("cl_amd_device_attribute_query")) {
    facts.board = printable(text_from(about(device, CL_DEVICE_BOARD_NAME_AMD)));
    facts.max_required_group_size = number_from<std::size_t>(about(device, CL_DEVICE_MAX_WORK_GROUP_SIZE_AMD));
  }
  facts.uuid = uuid_of(device, facts);
  facts.pci = pci_of(device, facts);
  // Only NVIDIA says whether a display watches the card.
  facts.watchdog = !facts.has_extension("cl_nv_device_attribute_query") ||
                   number_from<cl_bool>(about(device, CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV)) == CL_TRUE;
  return facts;
}

std::string short_platform_name(const std::string& platform) {
  if (platform == pocl_platform) return "pocl";
  const auto end = std::ranges::find_if(platform, [](unsigned char c) { return c > 0x7F || std::isalnum(c) == 0; });
  const std::string word = lower(std::string(platform.begin(), end).substr(0, 8));
  return word.empty() ? "opencl" : word;
}

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::vector<std::int32_t> allowed_cores() {
  std::array<cpu_set_t, 8> mask{};
  sched_getaffinity(getpid(), sizeof mask, mask.data());
  std::vector<std::int32_t> cores;
  for (std::size_t core = 0; core < 8 * sizeof mask; ++core) {
    if (CPU_ISSET_S(core, sizeof mask, mask.data())) cores.push_back(static_cast<std::int32_t>(core));
  }
  return cores;
}

std::vector<DeviceFacts> describe_devices(std::span<const cl_device_id> devices, const std::string& driver) {
  std::vector<DeviceFacts> all;
  std::map<std::string, int> seen;
  for (cl_device_id device : devices) {
    DeviceFacts& facts = all.emplace_back(describe_device(device));
    facts.driver = driver;
    facts.host = host_name();
    facts.cores = allowed_cores();
    // Without a UUID or an address, only their order tells identical devices apart.
    const std::string by_name = driver.substr(0, driver.rfind(".so")) + "\n" + facts.name;
    const std::string identity = !facts.uuid.empty() ? facts.uuid : !facts.pci.empty() ? facts.pci : by_name;
    facts.identity = fmt::format("{}\n{}", seen[identity]++, identity);
    facts.id = id_on_host(short_platform_name(facts.platform), facts.identity, facts.host);
  }
  return all;
}

}  // namespace clsel
