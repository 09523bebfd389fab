#pragma once

#include "node/folder.hpp"

namespace clsel::node {

/// While it lives, other processes' launches on the devices wait at their Turnstile. It is a lock on the lease
/// folder, so it ends with its process.
class Convoy {
 public:
  /// Waits for other convoys on any of the devices.
  Convoy(const std::vector<std::string>& devices, double wait_seconds);

 private:
  Folder folder_ = Folder::as_found();
};

class Turnstile {
 public:
  explicit Turnstile(const std::vector<std::string>& devices);
  /// Returns once no other process has a convoy on any of the devices.
  void pass() const;

 private:
  Folder folder_ = Folder::as_found();
  std::vector<off_t> regions_;
};

}  // namespace clsel::node
