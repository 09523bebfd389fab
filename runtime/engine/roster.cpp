#include "engine/roster.hpp"

namespace clsel {

Roster::Roster(const std::vector<Device>& devices) {
  const std::vector<CoreUse> cores = core_use(devices);
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const DeviceFacts& facts = devices[i].facts;
    members.push_back(
        {devices[i], cores[i], state_key(facts), false, facts.rank == 0 && facts.type == DeviceType::cpu ? 1U : 0U});
    summary.devices.push_back({.id = facts.id, .name = facts.name, .host = facts.host, .rank = facts.rank});
  }
}

void Roster::send(DeviceId device, Command command) {
  members[index(device)].started = true;
  if (std::holds_alternative<Run>(command) || std::holds_alternative<Fetch>(command)) ++unanswered;
  outbox.push_back({device, std::move(command)});
}

}  // namespace clsel
