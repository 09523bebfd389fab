#pragma once

#include <map>

#include "model/device.hpp"
#include "platform/objects.hpp"

namespace clsel::icd {

/// As in CL_DEVICE_VERSION.
std::string version_text();

/// What the members have in common: the least of their limits, the sum of their compute units, and the extensions and
/// features that all have and that the platform can pass on.
class VirtualDevice : public DeviceFacts {
 public:
  VirtualDevice() = default;
  /// The best comes first.
  explicit VirtualDevice(const std::vector<Device>& members);

  /// Refuses a query that it does not know.
  void answer(cl_device_info what, const Answer& answer) const;
  std::uint64_t number(cl_device_info what) const { return numbers_.at(what).value; }
  bool has_extension(std::string_view extension) const;

 private:
  struct Number {
    std::uint64_t value = 0;
    std::size_t bytes = 0;
  };

  void combine_answers(const std::vector<Device>& members);
  void add_own_answers();

  std::map<cl_device_info, Number> numbers_;
};

}  // namespace clsel::icd
