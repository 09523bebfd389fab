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

constexpr double no_budget = 1e6;

using Positions = std::vector<std::size_t>;
using Groups = std::vector<Positions>;

// Devices that share a stored profile are the same hardware on the same cores, so the first of a group speaks for all.
Groups by_state(const Survey& survey, const Positions& wanted) {
  Groups groups;
  std::map<std::string, std::size_t> known;
  for (const std::size_t i : wanted) {
    const auto [entry, is_new] = known.try_emplace(state_key(survey.devices[i].facts), groups.size());
    (is_new ? groups.emplace_back() : groups[entry->second]).push_back(i);
  }
  return groups;
}

std::future<Message> start_probe(Cluster& cluster, const ProbeDevice& request, std::launch policy) {
  if (request.device.rank != 0) return cluster.ask(request.device.rank, request);
  return std::async(policy, [request] { return Message(probe_local_device(request)); });
}

Profile outcome(std::future<Message> answer) {
  try {
    return std::get<Profile>(answer.get());
  } catch (const RankLost& lost) {
    return {.failure = lost.what()};
  }
}

void tell(const std::function<void(std::size_t, ProbeDepth)>& hear, const Positions& devices, ProbeDepth depth) {
  for (std::size_t i = 0; i < devices.size() && hear; ++i) hear(devices[i], depth);
}

void take(Profile& known, const Profile& found, ProbeDepth depth) {
  if (depth != ProbeDepth::figures || !found.failure.empty()) {
    known = found;
  } else {
    known.figures = found.figures;
    known.transfers = found.transfers;
  }
}

// The devices of one host would disturb each other's times. The budget is for each host.
void probe_in_turn(Cluster& cluster, Survey& survey, const Groups& groups, const ProbeDevice& request,
                   const ProbeListener& listener) {
  std::map<std::string, Groups> by_host;
  for (const Positions& group : groups) by_host[survey.devices[group[0]].facts.host].push_back(group);
  const double end = now() + request.budget_seconds;
  std::mutex turn;
  const auto probe_host = [&](const Groups& own) {
    for (std::size_t next = 0; next < own.size(); ++next) {
      const ProbeDevice one{survey.devices[own[next][0]].facts, request.depth, request.use_stored,
                            (end - now()) / static_cast<double>(own.size() - next)};
      std::unique_lock lock(turn);
      tell(listener.started, own[next], request.depth);
      lock.unlock();
      const Profile found = outcome(start_probe(cluster, one, std::launch::deferred));
      lock.lock();
      for (const std::size_t i : own[next]) take(survey.devices[i].profile, found, request.depth);
      tell(listener.ended, own[next], request.depth);
    }
  };
  std::vector<std::future<void>> hosts;
  for (const auto& [host, own] : by_host)
    hosts.push_back(std::async(by_host.size() == 1 ? std::launch::deferred : std::launch::async, probe_host, own));
  for (auto& host : hosts) host.get();
}

// A device that the user names works in spite of others' leases, and so needs its test.
bool overrides_leases(const SelectionOptions& options) { return !options.devices.empty() && !options.leased_too; }

void test(Cluster& cluster, Survey& survey, const Groups& groups, double budget_seconds, bool leased_too,
          const ProbeListener& listener) {
  std::deque<DeviceFacts> firsts;
  std::vector<const DeviceFacts*> devices;
  for (const Positions& group : groups) {
    devices.push_back(&firsts.emplace_back(survey.devices[group[0]].facts));
    if (leased_too) firsts.back().leased.clear();
    tell(listener.started, group, ProbeDepth::test);
  }
  const std::vector<Profile> profiles = probe_together(cluster, devices, ProbeDepth::test, budget_seconds);
  for (std::size_t next = 0; next < groups.size(); ++next) {
    const Profile& found = profiles[next];
    for (const std::size_t i : groups[next]) {
      Profile& known = survey.devices[i].profile;
      if (!found.failure.empty() || (!known.measured() && known.failure.empty())) known = found;
      if (!found.limit.empty()) known.limit = found.limit;
    }
    tell(listener.ended, groups[next], ProbeDepth::test);
  }
}

void measure_links(Cluster& cluster, Survey& survey, const Positions& wanted, bool use_stored) {
  std::map<std::string, LinkProfile> links;
  for (const std::size_t i : wanted) {
    Device& device = survey.devices[i];
    const std::string& host = device.facts.host;
    if (device.facts.rank == 0) continue;
    try {
      if (!links.contains(host)) links.emplace(host, measure_link(cluster, device.facts.rank, host, use_stored));
      device.link = links.at(host);
    } catch (const RankLost& lost) {
      device.profile = {.failure = lost.what()};
    }
  }
}

double budget_of(const SelectionOptions& options) {
  return options.expected_seconds > 0 ? probing_share * options.expected_seconds : no_budget;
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
  std::vector<Inventory> parts{list_local_devices(Asking::always)};
  for (auto& answer : answers) {
    try {
      parts.push_back(std::get<Inventory>(answer.get()));
    } catch (const RankLost& lost) {
      parts.push_back({{}, {{"all", lost.what(), ""}}});
    }
  }
  return survey_of(merge(parts));
}

std::vector<Profile> probe_together(Cluster& cluster, const std::vector<const DeviceFacts*>& devices, ProbeDepth depth,
                                    double budget_seconds) {
  const auto policy = devices.size() == 1 ? std::launch::deferred : std::launch::async;
  std::vector<std::future<Message>> answers;
  answers.reserve(devices.size());
  for (const DeviceFacts* device : devices)
    answers.push_back(start_probe(cluster, {*device, depth, true, budget_seconds}, policy));
  std::vector<Profile> profiles;
  profiles.reserve(devices.size());
  for (std::future<Message>& answer : answers) profiles.push_back(outcome(std::move(answer)));
  return profiles;
}

void test_contenders(Cluster& cluster, Survey& survey, const SelectionOptions& options) {
  test(cluster, survey, by_state(survey, contenders(survey.devices, options)), 0, overrides_leases(options), {});
}

void measure(Cluster& cluster, Survey& survey, const SelectionOptions& options, Measuring how,
             const ProbeListener& listener) {
  const double start = now();
  const bool lazily = how != Measuring::always;
  Positions wanted = contenders(survey.devices, options);
  if (!lazily && options.devices.empty()) {
    wanted.resize(survey.devices.size());
    std::iota(wanted.begin(), wanted.end(), 0);
  }
  const auto is_like_first = [&](std::size_t i) {
    return same_model(survey.devices[i].facts, survey.devices[wanted[0]].facts);
  };
  // The strict rule and the gain rule cannot do without times.
  const bool shortcut = how == Measuring::when_needed && std::ranges::all_of(wanted, is_like_first) &&
                        options.rule != Rule::iscalc_strict && options.rule != Rule::gain;

  // Timing starts with the self-test too. Doing that first lets several devices compile at once.
  Groups groups = by_state(survey, wanted);
  survey.only_tested = shortcut;
  if (lazily || groups.size() > 1) {
    test(cluster, survey, groups, shortcut || options.expected_seconds > 0 ? 0 : no_budget,
         lazily && overrides_leases(options), listener);
  }
  std::erase_if(groups, [&](const Positions& group) {
    const Profile& profile = survey.devices[group[0]].profile;
    return shortcut || !profile.failure.empty() || (lazily && profile.measured());
  });
  probe_in_turn(cluster, survey, groups, {{}, ProbeDepth::times, lazily, budget_of(options)}, listener);

  for (const std::size_t i : wanted) {
    Device& device = survey.devices[i];
    // Its stored times must not pass for today's.
    if (!lazily && off_limits(device.facts)) device.profile = {.limit = device.profile.limit};
    if (device.profile.measured() || !device.profile.failure.empty() || off_limits(device.facts)) continue;
    survey.note = shortcut ? "all devices are of one model, so they were tested but not timed"
                           : "timing some devices would have cost more than 1% of the expected run time";
  }
  measure_links(cluster, survey, wanted, lazily);
  survey.probe_seconds += now() - start;
}

void measure_figures(Cluster& cluster, Survey& survey, const SelectionOptions& options, const ProbeListener& listener) {
  const double start = now();
  Positions wanted;
  for (std::size_t i = 0; i < survey.devices.size(); ++i) {
    if (survey.devices[i].profile.measured() && !off_limits(survey.devices[i].facts)) wanted.push_back(i);
  }
  const double budget = budget_of(options) - survey.probe_seconds;
  if (budget > 0)
    probe_in_turn(cluster, survey, by_state(survey, wanted), {{}, ProbeDepth::figures, false, budget}, listener);
  survey.probe_seconds += now() - start;
}

std::string setting(std::string_view given, const char* variable, std::string_view otherwise) {
  const char* value = std::getenv(variable);
  return std::string(!given.empty() ? given : value != nullptr && *value != '\0' ? value : otherwise);
}

}  // namespace clsel
