#include "select/requirements.hpp"

#include <algorithm>
#include <functional>

#include "model/error.hpp"
#include "model/text.hpp"

namespace clsel {
namespace {

std::optional<DeviceType> find_type(std::string_view name) {
  for (const DeviceType type : {DeviceType::cpu, DeviceType::gpu, DeviceType::accelerator}) {
    if (lower(name) == name_of(type)) return type;
  }
  return std::nullopt;
}

bool made_by(const DeviceFacts& device, const std::string& vendor) {
  return contains_ignoring_case(device.vendor, vendor) || contains_ignoring_case(device.platform, vendor) ||
         hardware_id(device.id).starts_with(lower(vendor) + "-") ||
         (lower(vendor) == "amd" && contains_ignoring_case(device.vendor, "Advanced Micro Devices"));
}

// The ways to read an entry of a device list. The first that finds any device counts.
std::vector<std::size_t> matches(const std::string& entry, std::span<const Device> devices) {
  const bool is_number = entry.find_first_not_of("0123456789") == std::string::npos;
  const std::function<bool(const DeviceFacts&, std::size_t)> readings[] = {
      [&](const DeviceFacts& device, std::size_t) { return device.id == entry || hardware_id(device.id) == entry; },
      [&](const DeviceFacts&, std::size_t position) { return std::to_string(position) == entry; },
      [&](const DeviceFacts& device, std::size_t) {
        return device.pci == lower(entry) || device.pci == "0000:" + lower(entry);
      },
      [&](const DeviceFacts& device, std::size_t) {
        return lower(device.name) == lower(entry) || lower(device.board) == lower(entry);
      },
      // A small number that is no index is a mistake, and must not find a digit in some name.
      [&](const DeviceFacts& device, std::size_t) {
        return (!is_number || entry.size() > 2) && contains_ignoring_case(full_name(device), entry);
      }};
  std::vector<std::size_t> found;
  for (const auto& reading : readings) {
    for (std::size_t i = 0; i < devices.size(); ++i) {
      if (reading(devices[i].facts, i)) found.push_back(i);
    }
    if (!found.empty()) break;
  }
  return found;
}

// Names contain commas, as in "llvmpipe (LLVM 15.0.6, 256 bits)", so a comma in brackets separates nothing.
std::vector<std::string> split_names(std::string_view list) {
  std::string text(list);
  int depth = 0;
  for (char& c : text) {
    depth += c == '(' ? 1 : c == ')' ? -1 : 0;
    if (c == ',' && depth <= 0) c = '\n';
  }
  return split(text, '\n');
}

}  // namespace

Requirements parse_requirements(std::string_view list) {
  Requirements requirements;
  for (const std::string& entry : split(list, ',')) {
    const std::size_t sign = std::min(entry.find_first_of(">=:"), entry.size());
    const std::string key = lower(trim(entry.substr(0, sign)));
    const std::string value(trim(entry.substr(std::min(entry.find_first_not_of(">=:", sign), entry.size()))));
    if (key == "fp64" && sign == entry.size()) {
      requirements.fp64 = true;
    } else if (key == "memory") {
      requirements.memory_bytes = parse_size(value);
    } else if (key == "extension" && !value.empty()) {
      requirements.extensions.push_back(value);
    } else if (key == "vendor" && !value.empty()) {
      requirements.vendors.push_back(value);
    } else if (const auto type = find_type(key == "type" ? value : entry)) {
      requirements.types.push_back(*type);
    } else {
      reject(
          "unknown requirement \"{}\"; use fp64, memory=SIZE, extension=NAME, type=cpu|gpu|accelerator or "
          "vendor=NAME",
          entry);
    }
  }
  return requirements;
}

std::optional<std::string> why_unmet(const Requirements& requirements, const DeviceFacts& device) {
  if (requirements.fp64 && !device.fp64) return "it has no fp64";
  if (const auto memory = static_cast<double>(device.memory_bytes); memory < requirements.memory_bytes) {
    return fmt::format("it has {} of memory, not {}", format_bytes(memory), format_bytes(requirements.memory_bytes));
  }
  for (const std::string& extension : requirements.extensions) {
    if (!device.has_extension(extension)) return fmt::format("it lacks {}", extension);
  }
  if (!requirements.types.empty() && std::ranges::count(requirements.types, device.type) == 0) {
    return fmt::format("its type is {}", name_of(device.type));
  }
  const auto is_maker = [&](const std::string& vendor) { return made_by(device, vendor); };
  if (!requirements.vendors.empty() && std::ranges::none_of(requirements.vendors, is_maker)) {
    return fmt::format("its vendor is {}", device.vendor);
  }
  return std::nullopt;
}

std::vector<bool> find_named(std::string_view list, std::span<const Device> devices) {
  std::vector<bool> named(devices.size());
  const std::vector<std::string> entries = split_names(list);
  if (entries.empty()) reject("the device list \"{}\" names no device", list);
  for (const std::string& entry : entries) {
    const std::vector<std::size_t> found = matches(entry, devices);
    if (found.empty()) {
      fail(Fault::no_device, "no device has the id, index, PCI address or name \"{}\"; `clsel devices` lists them",
           entry);
    }
    for (const std::size_t i : found) named[i] = true;
  }
  return named;
}

}  // namespace clsel
