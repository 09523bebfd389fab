// The process in which clsel first meets a driver, probes a device, or drives an isolated one.

#include <unistd.h>

#include "opencl/drivers.hpp"
#include "opencl/facts.hpp"
#include "probes/probe.hpp"
#include "transport/channel.hpp"
#include "transport/child.hpp"
#include "transport/process.hpp"
#include "worker/worker.hpp"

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
  if (const auto* wanted = std::get_if<Examine>(&request)) return examine(*wanted, announce_step);
  const auto& wanted = std::get<ProbeDevice>(request);
  return probe(wanted.device, wanted.depth, std::min(0.2, wanted.budget_seconds / 8), announce_step);
}

[[noreturn]] void drive() {
  const DeviceFacts device = std::get<Drive>(receive_message(parent_channel).value()).device;
  HostMemory mirror;
  ThreadWorker worker(device, mirror, true, [&](Event event) {
    std::fflush(stdout);
    const auto downloads = mirror.spans(downloads_of(event));
    send_message(parent_channel, FromWorker{{}, std::move(event)}, downloads);
  });
  while (std::optional<Message> message = receive_message(parent_channel)) {
    Command& command = std::get<ToWorker>(*message).command;
    if (!receive_bytes(parent_channel, mirror.spans(uploads_of(command)))) break;
    worker.send(std::move(command));
  }
  _exit(0);
}

}  // namespace

int main(int argc, char** /*argv*/) {
  try {
    become_child();
    argc > 1 ? drive() : answer_parent(answer);
  } catch (const std::exception&) {
    return 1;
  }
}
