#pragma once

#include <map>

#include "model/device.hpp"
#include "platform/objects.hpp"

namespace clsel::icd {

constexpr cl_version opencl_version = CL_MAKE_VERSION(3, 0, 0);

/// As in CL_DEVICE_VERSION.
std::string version_text();
std::vector<cl_name_version> with_versions(const std::vector<std::string>& names,
                                           cl_version version = CL_MAKE_VERSION(1, 0, 0));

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
  bool has_images() const { return number(CL_DEVICE_IMAGE_SUPPORT) != 0; }
  /// Takes the macros of features that it lacks from the source, since a member's compiler may define them.
  void hide_other_features(SourceUnit& unit) const;

 private:
  struct Number {
    std::uint64_t value = 0;
    std::size_t bytes = 0;
  };

  void combine_answers(const std::vector<Device>& members);
  void add_own_answers();
  void settle_features();
  std::vector<cl_name_version> languages() const;

  std::map<cl_device_info, Number> numbers_;
  bool has_opencl_c_3_ = false;
};

}  // namespace clsel::icd
