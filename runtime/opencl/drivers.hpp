#pragma once

#include <string>
#include <vector>

#include "model/device.hpp"
#include "opencl/cl.hpp"

namespace clsel {

struct DriverList {
  std::vector<std::string> libraries;
  std::vector<Skipped> skipped;  ///< Entries that name no library.
};

/// The drivers that ICD loaders would open: OCL_ICD_FILENAMES, then the .icd files of OCL_ICD_VENDORS,
/// OPENCL_VENDOR_PATH or /etc/OpenCL/vendors and those of an active conda environment. Under `clsel exec`, those of the
/// leased devices. It opens none.
DriverList installed_drivers();

struct OpenDevice {
  DeviceFacts facts;
  cl_device_id handle = nullptr;
};

/// Loads one driver into this process, for good. Unlike the next, it starts no device, so the process may still fork.
std::vector<cl_platform_id> open_platforms(const std::string& library);
/// Also lists its devices. Throws when it has none. Entries that are no devices go to `skipped`.
std::vector<OpenDevice> open_driver(const std::string& library, std::vector<Skipped>* skipped = nullptr);
/// The same, with the cause in place of an exception.
Inventory list_driver(const std::string& library);

/// The handle of a device that an earlier `open_driver`, perhaps in another process, described.
cl_device_id open_device(const DeviceFacts& facts);

}  // namespace clsel
