#include "engine/roster.hpp"

namespace clsel {

Roster::Roster(const std::vector<Device>& devices) {
  const std::vector<CoreUse> cores = core_use(devices);
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const DeviceFacts& facts = devices[i].facts;
    members.push_back({devices[i], cores[i], state_key(facts), false, facts.type == DeviceType::cpu ? 1U : 0U});
    remote_devices += remote(device_at(i)) ? 1 : 0;
    summary.devices.push_back({.id = facts.id, .name = facts.name, .host = facts.host, .rank = facts.rank});
  }
}

void Roster::note_copy(DeviceId device, const Extent& extent, bool to_device) {
  if (stages(device)) members[index(device)].staged[extent.buffer.id][to_device ? 1 : 0] += extent.range.size();
}

void Roster::send(DeviceId device, Command command) {
  members[index(device)].started = true;
  if (const AttemptId attempt = attempt_of(command); attempt != AttemptId{}) unanswered[attempt] = device;
  outbox.push_back({device, std::move(command)});
}

}  // namespace clsel
