#pragma once

#include "model/device.hpp"

namespace clsel {

/// This node's devices that the program can use through its own ICD loader. Starts that loader, with drivers that
/// crash or hang hidden from it.
Inventory devices_for_program();

}  // namespace clsel
