#pragma once

#include <unordered_map>

#include "model/task.hpp"

namespace clsel {

/// Notices which buffers the program, or launches that stay whole, keep using between launches that could be split.
/// Those bytes would travel at every launch, and not just at the first.
class RecurringTraffic {
 public:
  struct Bytes {
    double to_host = 0;  ///< Outputs that the program reads, and inputs that it writes.
    double from_host = 0;
    double to_whole = 0;  ///< The same for launches that need them in one piece.
    double from_whole = 0;
  };

  void note(const HostAccess& access);
  void note(const Launch& launch, bool splittable);
  void forget(BufferId buffer) { buffers_.erase(buffer); }

  Bytes of(const Launch& launch) const;

 private:
  std::unordered_map<BufferId, Bytes> buffers_;  // Since a launch last wrote or needed each.
};

}  // namespace clsel
