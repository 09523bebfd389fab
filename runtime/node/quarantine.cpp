#include "node/quarantine.hpp"

#include <unistd.h>

#include "model/error.hpp"
#include "opencl/facts.hpp"
#include "store/json.hpp"

namespace clsel::node {
namespace {

constexpr std::string_view quarantine_kind = "quarantine";
constexpr std::size_t most_reason_bytes = 1000;

}  // namespace

Quarantine::Quarantine(const Folder& folder) {
  for (const Folder::Record& record : folder.read(quarantine_kind)) {
    try {
      const Json json = parse_json(record.text);
      const std::string device = json.at("device");
      const std::string identity = json.value("identity", "");
      entries_.emplace(identity.empty() ? device : id_on_host(device, identity, host_name()),
                       Entry{record.id, record.owner, printable(json.at("reason"))});
    } catch (const std::exception&) {
      continue;
    }
  }
}

std::string Quarantine::reason(const std::string& device) const {
  const auto found = entries_.find(device);
  if (found == entries_.end()) return {};
  return fmt::format("{} (found by {})", found->second.reason, user_name(found->second.owner));
}

void Quarantine::add(const DeviceFacts& device, const std::string& reason) {
  const Folder folder = Folder::for_changes();
  const Quarantine before(folder);
  folder.add(quarantine_kind, to_text({{"format", json_format},
                                       {"device", device.id},
                                       {"identity", device.type != DeviceType::cpu ? device.identity : ""},
                                       {"reason", reason.substr(0, most_reason_bytes)},
                                       {"since", wall_time()}}));
  for (const auto& [id, entry] : before.entries_) {
    if (id == device.id && entry.owner == geteuid()) folder.remove(quarantine_kind, entry.record);
  }
}

bool Quarantine::clear(const std::string& device) {
  const Folder folder = Folder::for_changes();
  const Quarantine before(folder);
  for (const auto& [id, entry] : before.entries_) {
    if (id == device && !folder.remove(quarantine_kind, entry.record))
      reject("only {} or root can clear the quarantine of {}", user_name(entry.owner), device);
  }
  return before.entries_.contains(device);
}

}  // namespace clsel::node
