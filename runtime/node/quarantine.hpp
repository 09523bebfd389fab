#pragma once

#include <map>

#include "model/device.hpp"
#include "node/folder.hpp"

namespace clsel::node {

/// The devices that have failed a health check, at one moment.
class Quarantine {
 public:
  explicit Quarantine(const Folder& folder = Folder::as_found());

  /// Empty for a device that is not quarantined.
  std::string reason(const std::string& device) const;

  static void add(const DeviceFacts& device, const std::string& reason);
  /// Returns whether the device was quarantined. Refuses to undo what another user did, unless this is root.
  static bool clear(const std::string& device);

 private:
  struct Entry {
    std::string record;
    uid_t owner = 0;
    std::string reason;
  };
  std::multimap<std::string, Entry> entries_;
};

}  // namespace clsel::node
