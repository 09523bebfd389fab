// The process in which clsel first meets a driver, and in which it probes a device.

#include "opencl/drivers.hpp"
#include "opencl/facts.hpp"
#include "probes/probe.hpp"
#include "transport/child.hpp"

namespace {

using namespace clsel;

Inventory list(const std::string& driver) {
  Inventory inventory;
  try {
    announce_step("the loading of the driver");
    for (const OpenDevice& device : open_driver(driver)) inventory.devices.push_back(device.facts);
  } catch (const Error& error) {
    inventory.skipped.push_back({driver, error.what(), host_name()});
  }
  return inventory;
}

Message answer(const Message& request) {
  if (const auto* wanted = std::get_if<ListDevices>(&request)) return list(wanted->driver);
  const auto& wanted = std::get<ProbeDevice>(request);
  return probe(wanted.device, wanted.depth, std::min(0.2, wanted.budget_seconds / 8), announce_step);
}

}  // namespace

int main() {
  try {
    answer_parent(answer);
  } catch (const std::exception&) {
    return 1;
  }
}
