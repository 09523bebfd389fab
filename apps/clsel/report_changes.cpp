#include "command/report_changes.hpp"

#include <algorithm>

#include "model/health.hpp"

namespace clsel::command {
namespace {

void add_state_changes(const Device& old, const Device& device, std::vector<Change>& changes) {
  const auto& [facts, profile] = std::tie(device.facts, device.profile);
  if (profile.faulty() && !old.profile.faulty())
    changes.push_back({facts, "failed", "has failed: " + profile.failure, true});
  if (!facts.quarantine.empty() && old.facts.quarantine.empty())
    changes.push_back({facts, "quarantined", "is quarantined: " + facts.quarantine, true});
  if (!profile.limit.empty() && old.profile.limit.empty() && old.profile.measured())
    changes.push_back({facts, "limited", "is limited: " + profile.limit, true});
  if ((old.profile.faulty() || !old.facts.quarantine.empty()) && profile.measured() && facts.quarantine.empty())
    changes.push_back({facts, "recovered", "works again"});
  if (old.profile.measured() && (profile.unavailable || !facts.leased.empty()) && !profile.measured())
    changes.push_back(
        {facts, "unmeasured", "could not be measured: " + (profile.unavailable ? profile.failure : facts.leased)});
  if (const std::string& was = old.facts.driver_version; !was.empty() && was != facts.driver_version)
    changes.push_back({facts, "driver", fmt::format("has the driver {}, after {}", facts.driver_version, was)});
}

void add_slowdowns(const Device& old, const Device& device, std::vector<Change>& changes) {
  const std::vector<Speed> earlier = speeds_of(old);
  for (const Speed& speed : speeds_of(device)) {
    const auto was = std::ranges::find(earlier, speed.name, &Speed::name);
    const double ratio = was != earlier.end() ? speed.cost / was->cost : 0;
    if (ratio <= suspicious_ratio) continue;
    changes.push_back(
        {device.facts, "slowed",
         fmt::format("has slowed {:.2f} times in {}: {}, after {}", ratio, speed.label, speed.text, was->text),
         ratio >= slow_ratio, speed.name, was->value, speed.value});
  }
}

}  // namespace

std::vector<Change> changes_between(const Report& before, const Report& after) {
  std::vector<Change> changes;
  for (const Device& old : before.survey.devices) {
    if (find_device(after.survey.devices, old.facts.id) == nullptr)
      changes.push_back({old.facts, "vanished", "has vanished", true});
  }
  for (const Device& device : after.survey.devices) {
    const Device* old = find_device(before.survey.devices, device.facts.id);
    if (old == nullptr) changes.push_back({device.facts, "appeared", "has appeared"});
    add_state_changes(old != nullptr ? *old : Device{}, device, changes);
    if (old != nullptr) add_slowdowns(*old, device, changes);
  }
  std::ranges::stable_sort(changes, std::greater(), &Change::worse);
  return changes;
}

std::string changes_text(const std::vector<Change>& changes, const Report& before, const Report& after) {
  const std::string since = before.measured_at.empty() ? "" : " since " + printable(before.measured_at);
  std::string text = fmt::format(fmt::runtime(changes.empty() ? "Nothing has changed{}.\n" : "Changes{}:\n"), since);
  for (const Change& change : changes) {
    const std::string place = change.device.host.empty() ? "" : " on " + change.device.host;
    text += printable(
        fmt::format("  {:<7}{}{} {}", change.worse ? "worse" : "", describe(change.device), place, change.text));
    text += "\n";
  }
  // They may say why.
  const bool any_vanished = std::ranges::count(changes, "vanished", &Change::kind) > 0;
  return any_vanished ? text + skipped_lines(after.survey) : text;
}

Json changes_json(const std::vector<Change>& changes) {
  Json list = Json::array();
  for (const Change& change : changes) {
    Json& entry = list.emplace_back(Json{{"id", change.device.id},
                                         {"name", change.device.name},
                                         {"host", change.device.host},
                                         {"change", change.kind},
                                         {"worse", change.worse},
                                         {"text", change.text}});
    if (!change.figure.empty())
      entry.update({{"figure", change.figure}, {"before", change.before}, {"after", change.after}});
  }
  return list;
}

}  // namespace clsel::command
