#include "api/survey.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "api/links.hpp"
#include "api/local_node.hpp"
#include "opencl/clock.hpp"

namespace clsel {
namespace {

constexpr double probing_share = 0.01;
constexpr double no_budget = 1e6;

// Devices that share a stored profile are the same hardware on the same cores, so the first speaks for all.
void probe_host(Cluster& cluster, const std::vector<Device*>& devices, ProbeDevice request) {
  const double end = now() + request.budget_seconds;
  const bool may_measure = request.budget_seconds > 0;
  std::map<std::string, const Profile*> probed;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    Device& device = *devices[i];
    request.device = device.facts;
    request.budget_seconds = may_measure ? (end - now()) / static_cast<double>(devices.size() - i) : 0;
    const auto twin = probed.find(state_key(device.facts));
    try {
      device.profile = twin != probed.end()     ? *twin->second
                       : device.facts.rank == 0 ? probe_local_device(request)
                                                : std::get<Profile>(cluster.ask(device.facts.rank, request).get());
      probed.try_emplace(state_key(device.facts), &device.profile);
    } catch (const RankLost& lost) {
      device.profile = {.failure = lost.what()};
    }
  }
}

}  // namespace

Survey survey_of(Inventory inventory) {
  Survey survey{.skipped = std::move(inventory.skipped)};
  for (DeviceFacts& facts : inventory.devices) survey.devices.push_back({.facts = std::move(facts)});
  return survey;
}

Survey discover(Cluster& cluster) {
  std::vector<std::future<Message>> answers;
  for (int rank = 1; rank < cluster.ranks(); ++rank) answers.push_back(cluster.ask(rank, ListDevices{}));
  std::vector<Inventory> parts{list_local_devices(false)};
  for (auto& answer : answers) {
    try {
      parts.push_back(std::get<Inventory>(answer.get()));
    } catch (const RankLost& lost) {
      parts.push_back({{}, {{"all", lost.what(), ""}}});
    }
  }
  return survey_of(merge(parts));
}

void measure(Cluster& cluster, Survey& survey, const SelectionOptions& options, Measuring how) {
  const double start = now();
  const bool lazily = how == Measuring::when_needed || how == Measuring::unless_stored;
  std::vector<std::size_t> wanted = contenders(survey.devices, options);
  if (!lazily && options.devices.empty()) {
    wanted.resize(survey.devices.size());
    std::iota(wanted.begin(), wanted.end(), 0);
  }
  std::map<std::string, std::vector<Device*>> by_host;
  bool same_names = true;
  for (const std::size_t i : wanted) {
    by_host[survey.devices[i].facts.host].push_back(&survey.devices[i]);
    same_names = same_names && survey.devices[i].facts.name == survey.devices[wanted[0]].facts.name;
  }

  // The strict rule and the gain rule cannot do without times.
  const bool shortcut =
      how == Measuring::when_needed && same_names && options.rule != Rule::iscalc_strict && options.rule != Rule::gain;
  const double budget = shortcut                       ? 0
                        : options.expected_seconds > 0 ? probing_share * options.expected_seconds
                                                       : no_budget;
  const ProbeDevice request{{}, how == Measuring::everything ? ProbeDepth::full : ProbeDepth::quick, lazily, budget};
  std::vector<std::future<void>> hosts;
  for (const auto& entry : by_host) {
    const auto policy = by_host.size() == 1 ? std::launch::deferred : std::launch::async;
    hosts.push_back(std::async(policy, [&] { probe_host(cluster, entry.second, request); }));
  }
  for (auto& host : hosts) host.get();

  for (const auto& [host, devices] : by_host) {
    std::optional<LinkProfile> link;
    for (Device* device : devices) {
      if (!device->profile.measured() && device->profile.failure.empty() && !off_limits(device->facts)) {
        survey.note = shortcut ? "all devices have the same name, so they were not probed"
                               : "probing some devices would have cost more than 1% of the expected run time";
      }
      if (device->facts.rank == 0) continue;
      try {
        if (!link) link = measure_link(cluster, device->facts.rank, host, lazily);
        device->link = *link;
      } catch (const RankLost& lost) {
        device->profile = {.failure = lost.what()};
      }
    }
  }
  survey.probe_seconds += now() - start;
}

Choice choose(const Survey& survey, const SelectionOptions& options) {
  const Selection selection = select(survey.devices, options);
  require_usable(selection, survey.devices, survey.skipped, options);
  Choice choice;
  for (const Skipped& skipped : survey.skipped) {
    if (skipped.driver == "all") choice.warnings.push_back(skipped.reason);
  }
  for (const Device& device : survey.devices) {
    if (!device.facts.quarantine.empty())
      choice.warnings.push_back(fmt::format("{} is quarantined: {}", describe(device.facts), device.facts.quarantine));
    if (!device.profile.failure.empty())
      choice.warnings.push_back(fmt::format("{} is left out: {}", describe(device.facts), device.profile.failure));
  }
  for (const std::size_t i : selection.ranked) {
    choice.devices.push_back(survey.devices[i]);
    if (!selection.verdicts[i].warning.empty()) choice.warnings.push_back(selection.verdicts[i].warning);
  }
  return choice;
}

std::string setting(std::string_view given, const char* variable, std::string_view otherwise) {
  const char* value = std::getenv(variable);
  return std::string(!given.empty() ? given : value != nullptr && *value != '\0' ? value : otherwise);
}

}  // namespace clsel
