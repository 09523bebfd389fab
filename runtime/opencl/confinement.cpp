#include "opencl/confinement.hpp"

#include <algorithm>

namespace clsel {
namespace {

// The lease, its mode, and each device's id and driver, with bars between. A listed id follows its id after a space.
constexpr const char* lease_variable = "CLSEL_LEASED";

}  // namespace

std::vector<std::string> Confinement::ids() const {
  std::vector<std::string> all;
  for (const Member& device : devices) all.push_back(device.id);
  return all;
}

std::vector<std::string> Confinement::drivers() const {
  std::vector<std::string> all;
  for (const Member& device : devices) {
    if (std::ranges::count(all, device.driver) == 0) all.push_back(device.driver);
  }
  return all;
}

std::optional<Confinement> find_confinement() {
  const char* value = std::getenv(lease_variable);
  const std::vector<std::string> parts = split(value != nullptr ? value : "", '|');
  if (parts.size() < 2) return std::nullopt;
  Confinement confinement{parts[0], parts[1] == "shared"};
  for (std::size_t i = 2; i + 1 < parts.size(); i += 2) {
    const std::vector<std::string> ids = split(parts[i], ' ');
    confinement.devices.push_back({ids[0], parts[i + 1], ids.size() > 1 ? ids[1] : ""});
  }
  return confinement;
}

void confine(const Confinement& confinement, const std::string& icd, const std::string& vendors) {
  if (icd.find(':') != std::string::npos) reject("loaders cannot open {}; move clsel to a path without a colon", icd);
  std::string value = confinement.lease + (confinement.shared ? "|shared" : "|exclusive");
  for (const auto& [id, driver, listed_id] : confinement.devices) {
    if (driver.find('|') != std::string::npos) reject("the driver {} has a bar in its path", driver);
    value += fmt::format("|{} {}|{}", id, listed_id, driver);
  }
  setenv(lease_variable, value.c_str(), 1);
  // Only a folder suits all loaders. ocl-icd also takes a library in its place, and the others read the file names,
  // but newer versions of ocl-icd read both and show the platforms twice.
  setenv("OCL_ICD_VENDORS", (vendors.empty() ? icd : vendors).c_str(), 1);
  vendors.empty() ? setenv("OCL_ICD_FILENAMES", icd.c_str(), 1) : unsetenv("OCL_ICD_FILENAMES");
  setenv("OCL_ICD_PLATFORM_SORT", "none", 1);
  unsetenv("OCL_ICD_DEFAULT_PLATFORM");
}

}  // namespace clsel
