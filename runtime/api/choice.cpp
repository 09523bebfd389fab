#include "api/choice.hpp"

#include <cmath>
#include <filesystem>
#include <fstream>
#include <set>

#include "model/error.hpp"
#include "model/text.hpp"
#include "schedule/learner.hpp"
#include "store/store.hpp"

namespace clsel {
namespace {

// A rule that gives up more of the capacity gets a warning.
constexpr double notable_capacity_share = 0.25;
// Of a workload's time, so that a device is not judged by a minor kernel.
constexpr double least_timed_share = 0.5;

bool is_card(const Device& device) { return device.facts.type != DeviceType::cpu; }

Effort total_of(const KernelHistory& history, const std::set<std::string>& devices) {
  Effort total;
  for (const std::string& device : devices) {
    const auto found = history.find(device);
    if (found == history.end()) continue;
    total.work += found->second.earlier.work + found->second.last.work;
    total.seconds += found->second.earlier.seconds + found->second.last.seconds;
  }
  return total;
}

}  // namespace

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
  if (options.rule != Rule::gain && selection.capacity_dropped_by_rule > notable_capacity_share) {
    choice.warnings.push_back(
        fmt::format("the rule {} gives up {:.0f}% of the measured capacity; --rule gain (or CLSEL_RULE=gain) keeps "
                    "every device that shortens the run",
                    name_of(options.rule), 100 * selection.capacity_dropped_by_rule));
  }
  return choice;
}

std::string workload_name(std::span<const std::string> command) {
  std::string name = "program";
  std::error_code ignored;
  for (std::size_t i = 0; i < std::min<std::size_t>(command.size(), 2); ++i) {
    const std::filesystem::path file = std::filesystem::canonical(command[i], ignored);
    if (i == 0 || std::filesystem::is_regular_file(file, ignored))
      name += "\n" + (file.empty() ? command[i] : file.string());
  }
  return fingerprint(name);
}

std::string own_workload_name() {
  std::vector<std::string> command;
  std::ifstream words("/proc/self/cmdline");
  for (std::string word; command.size() < 2 && std::getline(words, word, '\0');) command.push_back(word);
  return workload_name(command);
}

void add_stored_rates(Survey& survey, const std::string& workload) {
  if (workload.empty() || survey.devices.size() < 2) return;
  std::vector<std::string> keys;
  for (const Device& device : survey.devices) keys.push_back(state_key(device.facts));
  const std::set<std::string> distinct_keys(keys.begin(), keys.end());
  // For each device: what the kernels that it has rates for have taken on all devices, and would take on it.
  std::vector<double> taken(keys.size());
  std::vector<double> would_take(keys.size());
  double all_taken = 0;
  for (const std::string& kernel : store::load_workload(workload)) {
    KernelHistory history = store::load_history(kernel);
    const Effort total = total_of(history, distinct_keys);
    all_taken += total.seconds;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const double rate = learned_rate(history[keys[i]]);
      if (rate == 0) continue;
      taken[i] += total.seconds;
      would_take[i] += total.work / rate;
    }
  }
  for (std::size_t i = 0; i < keys.size(); ++i)
    survey.devices[i].workload_time = taken[i] > least_timed_share * all_taken ? would_take[i] / taken[i] : 0;
}

bool any_unavailable(const Survey& survey) {
  return std::ranges::any_of(survey.devices, [](const Device& device) { return device.profile.unavailable; });
}

bool has_spare_card(const Survey& survey, const SelectionOptions& options, std::span<const Device> chosen) {
  return std::ranges::any_of(contenders(survey.devices, options), [&](std::size_t i) {
    const Device& device = survey.devices[i];
    return is_card(device) && device.profile.failure.empty() && find_device(chosen, device.facts.id) == nullptr;
  });
}

Choice choose_available(Survey& survey, const SelectionOptions& options, std::size_t count, const OpenCards& open,
                        Opening opening) {
  std::set<std::string> opened;
  while (true) {
    Choice choice = choose(survey, options);
    choice.devices.resize(std::min(count, choice.devices.size()));
    std::vector<const DeviceFacts*> cards;
    for (const Device& device : choice.devices) {
      if (is_card(device) && opened.insert(device.facts.id).second) cards.push_back(&device.facts);
    }
    if (cards.empty() || (opening == Opening::with_a_spare && !has_spare_card(survey, options, choice.devices)))
      return choice;
    const std::vector<Profile> found = open(cards);
    for (std::size_t i = 0; i < cards.size(); ++i) {
      if (!found[i].failure.empty()) find_device(survey.devices, cards[i]->id)->profile = found[i];
    }
  }
}

Choice choose_available(Cluster& cluster, Survey& survey, const SelectionOptions& options, std::size_t count,
                        Opening opening) {
  const auto open = [&](const auto& cards) { return probe_together(cluster, cards, ProbeDepth::open, HUGE_VAL); };
  return choose_available(survey, options, count, open, opening);
}

Choice choose_for(const std::string& workload, Cluster& cluster, Survey& survey, const SelectionOptions& options) {
  add_stored_rates(survey, workload);
  try {
    return choose_available(cluster, survey, options);
  } catch (const Error& error) {
    const std::vector<std::size_t> wanted = contenders(survey.devices, options);
    const auto has_failed = [&](std::size_t i) { return !survey.devices[i].profile.failure.empty(); };
    if (error.fault() != Fault::no_device || !survey.only_tested || wanted.empty() ||
        !std::ranges::all_of(wanted, has_failed))
      throw;
    throw Error(Fault::failed, error.what());
  }
}

}  // namespace clsel
