#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/device.hpp"
#include "select/requirements.hpp"

namespace clsel {

enum class Rule { iscalc, iscalc_strict, gain, all };

Rule parse_rule(std::string_view name);
std::string_view name_of(Rule rule);

struct SelectionOptions {
  double k1 = 100;
  double k2 = 2;
  double c = 0.8;
  Rule rule = Rule::iscalc;
  Requirements requirements;
  std::string devices;          ///< The user's own choice, which overrules the rest. Empty for none.
  double expected_seconds = 0;  ///< Of the whole program; probing may take 1% of it. 0 for unknown.
  bool leased_too = false;      ///< Whether others' devices count, as for one who can wait for them.
};

/// Rejects numbers that make no sense.
void check(const SelectionOptions& options);

/// P = k1 * T + k2 * T'
double p_of(const Profile& profile, const SelectionOptions& options);

struct Verdict {
  double p = 0;          ///< 0 when the device was not measured.
  bool is_calc = false;  ///< P <= c * max(P), whatever the rule.
  bool selected = false;
  std::string reason;
  std::string warning;  ///< What the user must know of a selected device.
};

struct Selection {
  std::vector<Verdict> verdicts;        ///< One for each device.
  std::vector<std::size_t> ranked;      ///< The selected devices, best first.
  double threshold = 0;                 ///< c * max(P)
  double capacity_given_up = 0;         ///< The share of the ranked devices' sum of 1/P that was not selected.
  double capacity_dropped_by_rule = 0;  ///< The same, without limited devices.
  std::optional<std::size_t> by_clock;  ///< What compute units times clock would have picked.
};

/// The devices whose measurements can matter: the named ones, else the available ones that meet the requirements.
std::vector<std::size_t> contenders(std::span<const Device> devices, const SelectionOptions& options);

/// Gives every device its verdict. Devices without times are kept, since nothing speaks against them.
Selection select(std::span<const Device> devices, const SelectionOptions& options);

/// Throws, with every reason, when nothing is selected or a device that the user named has failed.
void require_usable(const Selection& selection, std::span<const Device> devices, std::span<const Skipped> skipped,
                    const SelectionOptions& options);

/// The positions of the devices that should be equally fast, for each kind, in the order of their first ones.
std::vector<std::vector<std::size_t>> kinds_of(std::span<const Device> devices);

/// A device that takes this many times as long as its twins, or as it did earlier, is worth a look.
constexpr double suspicious_ratio = 1.25;

/// For each device, its P over the median P of its kind, where that is suspiciously high; else 0.
std::vector<double> slow_twins(std::span<const Device> devices, const Selection& selection);

}  // namespace clsel
