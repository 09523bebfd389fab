#include "select/select.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "model/cores.hpp"
#include "model/error.hpp"
#include "model/text.hpp"
#include "model/tuning.hpp"
#include "schedule/forecast.hpp"

namespace clsel {
namespace {

constexpr std::array<std::string_view, 4> rule_names{"iscalc", "iscalc-strict", "gain", "all"};

// A P that sits exactly on a threshold must not fall off it by rounding.
bool at_most(double a, double b) { return a <= b * (1 + 1e-12); }

void decide(Verdict& verdict, bool selected, std::string reason) {
  verdict.selected = selected;
  verdict.reason = std::move(reason);
}

void apply_iscalc(const std::vector<std::size_t>& usable, const SelectionOptions& options, Selection& selection) {
  const double least_p = selection.verdicts[usable.front()].p;
  for (const std::size_t i : usable) {
    Verdict& verdict = selection.verdicts[i];
    const std::string comparison =
        fmt::format("P = {} is {} the threshold {}", format_seconds(verdict.p), verdict.is_calc ? "within" : "above",
                    format_seconds(selection.threshold));
    if (verdict.is_calc || options.rule == Rule::iscalc_strict) {
      decide(verdict, verdict.is_calc, comparison);
    } else if (i == usable.front()) {
      decide(verdict, true, comparison + ", but it is the fastest usable device");
    } else if (at_most(options.c * verdict.p, least_p)) {
      decide(verdict, true, comparison + ", but close to the fastest device's");
    } else {
      decide(verdict, false, fmt::format("{}, and {:.1f} times the fastest device's", comparison, verdict.p / least_p));
    }
  }
}

// The run to predict is the probe's own: k1 iterations and k2 exchanges, cut up at will.
void apply_gain(std::span<const Device> devices, std::vector<std::size_t> usable, const SelectionOptions& options,
                Selection& selection) {
  const std::vector<CoreUse> cores = core_use(devices);
  const auto cost_of = [&](std::size_t i) {
    const double link_rate = devices[i].link.bytes_per_second;
    DeviceCost cost;
    cost.layer_seconds = selection.verdicts[i].p;
    cost.link_seconds = link_rate > 0 ? options.k2 * exchange_bytes / link_rate : 0;
    return cost;
  };
  std::ranges::stable_sort(usable, {},
                           [&](std::size_t i) { return std::max(cost_of(i).layer_seconds, cost_of(i).link_seconds); });
  std::vector<DeviceCost> team;
  std::vector<double> core_load(devices.size());
  double seconds = 0;
  for (const std::size_t i : usable) {
    Verdict& verdict = selection.verdicts[i];
    if (!team.empty() && core_load[cores[i].pool] + cores[i].kernel_share > tuning::most_core_share) {
      decide(verdict, false, "a faster device already keeps its cores busy");
      continue;
    }
    team.push_back(cost_of(i));
    const double with_it = forecast_all(team, 1).seconds;
    const double gain = team.size() == 1 ? 1 : 1 - with_it / seconds;
    decide(verdict, gain > tuning::least_gain_share,
           team.size() == 1 ? "it is the fastest usable device"
                            : fmt::format("it shortens the predicted run by {:.1f}%", std::max(0.0, 100 * gain)));
    if (verdict.selected) {
      seconds = with_it;
      core_load[cores[i].pool] += cores[i].kernel_share;
    } else {
      team.pop_back();
    }
  }
}

// The probe only stands in for the kernels that will run. Returns the device that is clearly the best at those.
std::optional<std::size_t> apply_stored_rates(std::span<const Device> devices, std::vector<std::size_t> usable,
                                              const SelectionOptions& options, Selection& selection) {
  const auto time = [&](std::size_t i) { return devices[i].workload_time; };
  std::erase_if(usable, [&](std::size_t i) { return time(i) == 0; });
  if (usable.size() < 2 || options.rule == Rule::iscalc_strict) return std::nullopt;
  const std::size_t best = std::ranges::min(usable, {}, time);
  for (const std::size_t i : usable) {
    Verdict& verdict = selection.verdicts[i];
    if (!verdict.selected && at_most(options.c * time(i), time(best)))
      decide(verdict, true, verdict.reason + "; but its stored rates for this work are the best or close to it");
  }
  return at_most(options.c * time(usable.front()), time(best)) ? std::nullopt : std::optional(best);
}

// Settles every verdict that does not depend on speed. Returns whether the rule has a say.
bool prejudge(const Device& device, bool contends, const SelectionOptions& options, Verdict& verdict) {
  const auto unmet = why_unmet(options.requirements, device.facts);
  const Profile& profile = device.profile;
  if (!device.facts.quarantine.empty()) {
    decide(verdict, false, "is quarantined: " + device.facts.quarantine);
  } else if (!contends) {
    decide(verdict, false,
           !options.devices.empty() ? "not named"
           : unmet                  ? "misses a requirement: " + *unmet
                                    : device.facts.leased);
  } else if (!profile.failure.empty()) {
    decide(verdict, false, (profile.unavailable ? "is passed over: " : "failed: ") + profile.failure);
  } else if (!options.devices.empty()) {
    decide(verdict, true, "named by the user");
  } else if (options.rule == Rule::all) {
    decide(verdict, true, "the rule \"all\" keeps every device that has not failed");
  } else if (!profile.limit.empty()) {
    decide(verdict, false, fmt::format("limited: {}; name it or use the rule \"all\" to keep it", profile.limit));
  } else if (!profile.measured()) {
    decide(verdict, true, "not measured, and nothing speaks against it");
  } else {
    return true;
  }
  if (verdict.selected && !profile.limit.empty()) {
    verdict.warning = fmt::format("{} is limited: {}", describe(device.facts), profile.limit);
  } else if (verdict.selected && (unmet || (!device.facts.leased.empty() && !options.leased_too))) {
    verdict.warning =
        fmt::format("{} is used as named, although {}", describe(device.facts), unmet.value_or(device.facts.leased));
  }
  return false;
}

}  // namespace

Rule parse_rule(std::string_view name) {
  const auto* found = std::ranges::find(rule_names, name);
  if (found == rule_names.end()) reject("unknown rule \"{}\"; use iscalc, iscalc-strict, gain or all", name);
  return static_cast<Rule>(found - rule_names.begin());
}

std::string_view name_of(Rule rule) { return rule_names.at(static_cast<std::size_t>(rule)); }

void check(const SelectionOptions& options) {
  for (const auto& [name, value] : {std::pair{"k1", options.k1}, std::pair{"k2", options.k2},
                                    std::pair{"the expected run time", options.expected_seconds}}) {
    if (!(value >= 0 && value <= 1e15)) reject("{} must be a number from 0 to 1e15, not {}", name, value);
  }
  if (options.k1 + options.k2 == 0) reject("k1 and k2 are both 0, which leaves nothing to rank by");
  if (!(options.c > 0 && options.c <= 1)) reject("c must be above 0 and at most 1, not {}", options.c);
}

double p_of(const Profile& profile, const SelectionOptions& options) {
  return options.k1 * profile.t_kernel + options.k2 * profile.t_exchange;
}

std::vector<std::size_t> contenders(std::span<const Device> devices, const SelectionOptions& options) {
  const bool by_name = !options.devices.empty();
  const std::vector<bool> named =
      by_name && !devices.empty() ? find_named(options.devices, devices) : std::vector<bool>{};
  std::vector<std::size_t> found;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const DeviceFacts& facts = devices[i].facts;
    const bool available = facts.quarantine.empty() && (facts.leased.empty() || options.leased_too);
    if (by_name ? named[i] : available && !why_unmet(options.requirements, facts)) found.push_back(i);
  }
  return found;
}

Selection select(std::span<const Device> devices, const SelectionOptions& options) {
  check(options);
  Selection selection;
  auto& verdicts = selection.verdicts;
  verdicts.resize(devices.size());
  const std::vector<std::size_t> contending = contenders(devices, options);
  std::vector<std::size_t> usable;
  std::vector<std::size_t> working;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const Profile& profile = devices[i].profile;
    const bool contends = std::ranges::binary_search(contending, i);
    if (profile.failure.empty()) verdicts[i].p = p_of(profile, options);
    if (prejudge(devices[i], contends, options, verdicts[i])) usable.push_back(i);
    if (contends && profile.failure.empty()) working.push_back(i);
  }
  for (const std::size_t i : working) selection.threshold = std::max(selection.threshold, options.c * verdicts[i].p);
  for (Verdict& verdict : verdicts) verdict.is_calc = verdict.p > 0 && at_most(verdict.p, selection.threshold);

  // Without times, a GPU is the better guess.
  const auto rank_key = [&](std::size_t i) {
    return std::tuple(!devices[i].profile.measured(), verdicts[i].p, devices[i].facts.type == DeviceType::cpu);
  };
  std::ranges::stable_sort(usable, {}, rank_key);
  if (!usable.empty() && options.rule == Rule::gain) {
    apply_gain(devices, usable, options, selection);
  } else if (!usable.empty()) {
    apply_iscalc(usable, options, selection);
  }

  const std::optional<std::size_t> best_at_work = apply_stored_rates(devices, usable, options, selection);

  double capacity = 0;
  double best_product = -1;
  for (const std::size_t i : working) {
    const double share = verdicts[i].p > 0 ? 1 / verdicts[i].p : 0;
    capacity += share;
    if (verdicts[i].selected) {
      selection.ranked.push_back(i);
    } else {
      selection.capacity_given_up += share;
      if (devices[i].profile.limit.empty()) selection.capacity_dropped_by_rule += share;
    }
    const double product = static_cast<double>(devices[i].facts.compute_units) * devices[i].facts.clock_mhz;
    if (product > best_product && devices[i].facts.compute_units > 0) {
      best_product = product;
      selection.by_clock = i;
    }
  }
  if (capacity > 0) {
    selection.capacity_given_up /= capacity;
    selection.capacity_dropped_by_rule /= capacity;
  }
  std::ranges::stable_sort(selection.ranked, {},
                           [&](std::size_t i) { return std::pair(i != best_at_work, rank_key(i)); });
  return selection;
}

void require_usable(const Selection& selection, std::span<const Device> devices, std::span<const Skipped> skipped,
                    const SelectionOptions& options) {
  if (!options.devices.empty()) {
    for (const std::size_t i : contenders(devices, options)) {
      if (selection.verdicts[i].selected) continue;
      fail(devices[i].profile.unavailable ? Fault::busy : Fault::no_device, "the named device {} {}",
           describe(devices[i].facts), selection.verdicts[i].reason);
    }
  }
  if (!selection.ranked.empty()) return;
  std::string message = devices.empty() ? "no OpenCL device was found" : "no device was selected";
  for (std::size_t i = 0; i < devices.size(); ++i) {
    message += fmt::format("\n  {}: {}", describe(devices[i].facts), selection.verdicts[i].reason);
  }
  for (const Skipped& entry : skipped) message += fmt::format("\n  driver {}: {}", entry.driver, entry.reason);
  if (devices.empty() && skipped.empty()) {
    message += "\ninstall an OpenCL driver (pocl-opencl-icd runs on any CPU), or check OCL_ICD_VENDORS";
  } else if (options.rule == Rule::iscalc_strict) {
    message += "\nthe rule \"iscalc-strict\" always drops the slowest device; \"iscalc\" keeps the fastest";
  }
  const bool busy = std::ranges::any_of(devices, [&](const Device& device) {
    return (!device.facts.leased.empty() || device.profile.unavailable) && device.facts.quarantine.empty() &&
           !why_unmet(options.requirements, device.facts);
  });
  throw Error(busy ? Fault::busy : Fault::no_device, message);
}

std::vector<std::vector<std::size_t>> kinds_of(std::span<const Device> devices) {
  std::vector<std::vector<std::size_t>> kinds;
  std::map<std::tuple<std::string, std::uint32_t, std::size_t>, std::size_t> positions;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const DeviceFacts& facts = devices[i].facts;
    const std::size_t cores = facts.type == DeviceType::cpu ? facts.cores.size() : 0;
    const auto [entry, is_new] = positions.try_emplace({full_name(facts), facts.compute_units, cores}, kinds.size());
    (is_new ? kinds.emplace_back() : kinds[entry->second]).push_back(i);
  }
  return kinds;
}

std::vector<double> slow_twins(std::span<const Device> devices, const Selection& selection) {
  const auto p = [&](std::size_t i) { return selection.verdicts[i].p; };
  std::vector<double> ratios(devices.size());
  for (std::vector<std::size_t>& twins : kinds_of(devices)) {
    std::erase_if(twins, [&](std::size_t i) { return p(i) == 0; });
    std::ranges::sort(twins, {}, p);
    for (const std::size_t i : twins) {
      if (const double ratio = p(i) / p(twins[(twins.size() - 1) / 2]); ratio > suspicious_ratio) ratios[i] = ratio;
    }
  }
  return ratios;
}

}  // namespace clsel
