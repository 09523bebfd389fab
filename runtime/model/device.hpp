#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "model/fields.hpp"
#include "model/gemm_tuning.hpp"
#include "model/profile.hpp"

namespace clsel {

enum class DeviceType : std::uint8_t { cpu, gpu, accelerator };

std::string_view name_of(DeviceType type);

/// Further answers of a device, from which the virtual device makes its own.
struct DeviceLimits {
  std::uint64_t constant_bytes = 0;
  std::uint64_t constant_arguments = 0;
  std::uint64_t parameter_bytes = 0;
  std::uint64_t alignment_bits = 0;
  std::uint64_t single_features = 0;  ///< OpenCL's bits, like the next.
  std::uint64_t double_features = 0;
  CLSEL_FIELDS(constant_bytes, constant_arguments, parameter_bytes, alignment_bits, single_features, double_features)
};

struct DeviceAnswer {
  std::uint32_t query = 0;  ///< OpenCL's number.
  std::uint64_t value = 0;
  CLSEL_FIELDS(query, value)
};

/// The RAM of the process that drives a device. Zeros stand for no limit.
struct RamLimits {
  std::uint64_t host_bytes = 0;
  std::uint64_t group_bytes = 0;  ///< For all of the host's processes in `group`.
  std::string group;
  CLSEL_FIELDS(host_bytes, group_bytes, group)
};

/// Stands among the features of a compiler that takes -cl-std=CL3.0.
constexpr const char* opencl_c_3 = "OpenCL C 3.0";

/// More of the same, which reports leave out.
struct DeviceCapabilities {
  std::vector<DeviceAnswer> answers;
  std::vector<std::string> features;  ///< Of OpenCL C 3.0.
  CLSEL_FIELDS(answers, features)
};

constexpr std::string_view nvidia_platform = "NVIDIA CUDA";
constexpr std::string_view pocl_platform = "Portable Computing Language";

/// What a device says of itself, and where it was found.
struct DeviceFacts {
  /// Survives reordering and reboots. A CPU device that several ranks of a host see has "@RANK" appended on all but
  /// the first.
  std::string id;
  std::string identity;   ///< Tells it from its host's other devices. With the host's name, it makes the id.
  std::string listed_id;  ///< The id that its driver's list alone gives it, if that is another.
  std::string name;
  std::string board;  ///< Where the name is only the architecture, as on AMD.
  std::string vendor;
  std::string platform;
  std::string driver;  ///< The library that a loader would open.
  std::string driver_version;
  std::string host;
  std::int32_t rank = 0;
  DeviceType type = DeviceType::cpu;
  std::string uuid;  ///< Empty where the driver gives none, like `pci`.
  std::string pci;
  std::uint32_t compute_units = 0;
  std::uint32_t clock_mhz = 0;
  std::uint64_t memory_bytes = 0;
  std::uint64_t max_allocation_bytes = 0;
  std::uint64_t local_memory_bytes = 0;
  std::uint64_t max_group_size = 0;
  std::uint64_t max_required_group_size = 0;  ///< For a kernel with reqd_work_group_size, if that may be larger.
  std::array<std::uint64_t, 3> max_local{};
  bool fp64 = false;
  bool watchdog = false;  ///< A display may end long kernels.
  std::vector<std::string> extensions;
  std::vector<std::int32_t> cores;  ///< The cores that the driving process may use, ascending.
  std::string leased;               ///< Why leases keep this process off it; empty if they do not.
  bool shared = false;              ///< It has a shared lease, so convoys may hold it.
  std::string quarantine;           ///< What a health check found, until that is cleared.
  DeviceLimits limits;
  DeviceCapabilities capabilities;
  RamLimits ram;
  GemmTunings tunings;
  CLSEL_FIELDS(id, identity, listed_id, name, board, vendor, platform, driver, driver_version, host, rank, type, uuid,
               pci, compute_units, clock_mhz, memory_bytes, max_allocation_bytes, local_memory_bytes, max_group_size,
               max_required_group_size, max_local, fp64, watchdog, extensions, cores, leased, shared, quarantine,
               limits, capabilities, ram, tunings)

  bool has_extension(std::string_view extension) const { return std::ranges::count(extensions, extension) > 0; }
  std::uint64_t largest_group() const { return std::max(max_group_size, max_required_group_size); }
};

/// A driver, or one device of it, that is not used.
struct Skipped {
  std::string driver;
  std::string reason;
  std::string host;
  CLSEL_FIELDS(driver, reason, host)
};

struct Inventory {
  std::vector<DeviceFacts> devices;
  std::vector<Skipped> skipped;
  bool uses_device_files = false;  ///< Of one driver: it has opened some in /dev.
  CLSEL_FIELDS(devices, skipped, uses_device_files)
};

/// The path between the head and another rank. All zero for the head's own devices.
struct LinkProfile {
  double latency_seconds = 0;  ///< There and back.
  double bytes_per_second = 0;
  double spread = 0;
  bool same_host = false;
  CLSEL_FIELDS(latency_seconds, bytes_per_second, spread, same_host)
};

/// Everything known of a device before a launch.
struct Device {
  DeviceFacts facts;
  Profile profile;
  LinkProfile link;
  /// The time of the program's kernels by their stored rates, in a unit that all devices share. 0 for unknown.
  double workload_time = 0;
};

/// Null if none of the devices has that id.
template <class Devices>
auto* find_device(Devices& devices, std::string_view id) {
  const auto found = std::ranges::find_if(devices, [&](const Device& device) { return device.facts.id == id; });
  return found != devices.end() ? &*found : nullptr;
}

/// The id that a device has under a host's name. `id` is any that it has, or its part up to the dash.
std::string id_on_host(std::string_view id, std::string_view identity, std::string_view host);

/// The id by which its driver's list shows it.
std::string_view id_in_driver(const DeviceFacts& device);

/// The name, with the board if there is one.
std::string full_name(const DeviceFacts& device);

/// The id without its "@RANK".
std::string_view hardware_id(std::string_view id);

/// How messages name a device: "NAME (ID)".
std::string describe(const DeviceFacts& device);

/// Whether it is quarantined, or others have leased it.
inline bool off_limits(const DeviceFacts& device) { return !device.leased.empty() || !device.quarantine.empty(); }

/// Whether the processes that drive two devices may run on the same core.
bool share_cores(const DeviceFacts& a, const DeviceFacts& b);

/// Whether one device's speed can be taken for the other's.
bool alike(const DeviceFacts& a, const DeviceFacts& b);

/// Whether they are the same product, so that timing them would only rank noise.
bool same_model(const DeviceFacts& a, const DeviceFacts& b);

/// How many cores a CPU device keeps busy: as measured, else as it claims.
double kernel_threads(const Device& device);

/// How many host threads copy to and from a device with memory of its own.
std::size_t staging_threads(const DeviceFacts& device);

/// Names what a device's speed depends on: host, device, driver version and, for a CPU, its cores and threads.
std::string state_key(const DeviceFacts& device);

/// Joins what the drivers of all ranks reported, in order. A GPU counts once however many drivers or ranks of its
/// host see it; a CPU device belongs to each rank that sees it.
Inventory merge(const std::vector<Inventory>& parts);

}  // namespace clsel
