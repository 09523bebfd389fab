#pragma once

// What one driver offers.

#include <optional>

#include "model/device.hpp"

namespace clsel {

/// Names what may show or hide devices: variables, the cgroup, the cores, and the cards that the kernel knows.
std::string surroundings();

/// Changes when the file does.
std::string file_stamp(const std::string& path);

/// What the driver offered in these surroundings, if its file is the same. It then behaved well.
std::optional<Inventory> stored_listing(const std::string& driver, const std::string& around);

/// Whether a change of these devices would change the surroundings too. Other drivers must be asked each time.
bool shows_in_surroundings(const Inventory& inventory);

/// Whether the driver lists just these devices now. It is opened in this process.
bool still_lists(const std::string& driver, const Inventory& inventory);

struct Listing {
  Inventory inventory;
  bool harmful = false;  ///< The driver has crashed or hung.
};

/// Asks in a child process, and stores the answer.
Listing meet_driver(const std::string& driver, const std::string& around);

}  // namespace clsel
