#include "command/report.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <cmath>

#include "model/text.hpp"

namespace clsel::command {

std::string timestamp() { return fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))); }

const Figure* find_figure(const Device& device, std::string_view name) {
  const auto found = std::ranges::find(device.profile.figures, name, &Figure::name);
  return found == device.profile.figures.end() ? nullptr : &*found;
}

std::string format_number(double value) {
  return fmt::format("{:.{}f}", value, value < 0.1 ? 3 : value < 10 ? 2 : value < 100 ? 1 : 0);
}

std::vector<Speed> speeds_of(const Device& device) {
  std::vector<Speed> speeds;
  const Profile& profile = device.profile;
  if (!profile.failure.empty()) return speeds;
  for (const auto& [name, label, seconds] :
       {std::tuple{"t_kernel", "T", profile.t_kernel}, {"t_exchange", "T'", profile.t_exchange}}) {
    if (seconds > 0) speeds.push_back({name, label, seconds, seconds, format_seconds(seconds)});
  }
  for (const FigureKind& kind : figure_kinds) {
    const Figure* figure = find_figure(device, kind.name);
    if (figure == nullptr || !(figure->value > 0) || !kind.is_compared) continue;
    speeds.push_back({kind.name, kind.label, figure->value, 1 / figure->value,
                      fmt::format("{} {}", format_number(figure->value), kind.unit)});
  }
  if (const double rate = device.link.bytes_per_second; rate > 0)
    speeds.push_back({"link", "the link from the head", rate, 1 / rate, format_number(rate * 1e-9) + " GB/s"});
  return speeds;
}

std::vector<std::string> core_sharers(const Survey& survey, std::size_t device) {
  const DeviceFacts& own = survey.devices[device].facts;
  std::vector<std::string> ids;
  for (const Device& other : survey.devices) {
    const bool both_cpus = own.type == DeviceType::cpu && other.facts.type == DeviceType::cpu;
    if (&other.facts != &own && both_cpus && share_cores(own, other.facts)) ids.push_back(other.facts.id);
  }
  return ids;
}

std::vector<std::vector<std::string>> remarks(const Report& report) {
  const auto& devices = report.survey.devices;
  const std::vector<double> twins = slow_twins(devices, report.selection);
  std::vector<std::vector<std::string>> all(devices.size());
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const std::string& limit = devices[i].profile.limit;
    if (!limit.empty() && report.selection.verdicts[i].reason.find(limit) == std::string::npos)
      all[i].push_back("limited: " + limit);
    if (twins[i] > 0)
      all[i].push_back(
          fmt::format("{:.1f} times slower than its twins; check its cooling, link and other users", twins[i]));
    if (const auto sharers = core_sharers(report.survey, i); !sharers.empty())
      all[i].push_back("shares cores with " + join(sharers, ", "));
    if (const LinkProfile& link = devices[i].link; link.bytes_per_second > 0) {
      all[i].push_back(fmt::format("link from the head: {} GB/s (spread {:.0f}%), {} there and back",
                                   format_number(link.bytes_per_second * 1e-9), 100 * link.spread,
                                   format_seconds(link.latency_seconds)));
    }
  }
  return all;
}

std::vector<std::string> conclusions(const Report& report) {
  const Selection& selection = report.selection;
  const SelectionOptions& options = report.options;
  std::vector<std::string> lines;
  if (selection.threshold > 0)
    lines.push_back(fmt::format("P = {:g} T + {:g} T'{}. isCalc holds up to the threshold {:g} max(P) = {}.",
                                options.k1, options.k2, report.job.empty() ? "" : ", with the times of " + report.job,
                                options.c, format_seconds(selection.threshold)));
  lines.push_back(fmt::format(
      "{} {} of {} devices and gives up {:.1f}% of the measured capacity.",
      options.devices.empty() ? fmt::format("The rule {} keeps", name_of(options.rule)) : "The user's list keeps",
      selection.ranked.size(), selection.verdicts.size(), 100 * selection.capacity_given_up));
  if (selection.by_clock && !selection.ranked.empty()) {
    const double ratio = selection.verdicts[*selection.by_clock].p / selection.verdicts[selection.ranked[0]].p;
    const std::string comparison = *selection.by_clock == selection.ranked[0] ? ", which is the best here too"
                                   : ratio > 0 && std::isfinite(ratio)
                                       ? fmt::format(", whose P is {:.2f} times the best selected one's", ratio)
                                       : "";
    lines.push_back(fmt::format("Compute units x clock would have picked {}{}.",
                                describe(report.survey.devices[*selection.by_clock].facts), comparison));
  }
  if (!report.survey.note.empty()) lines.push_back("Note: " + report.survey.note + ".");
  if (!report.measured_at.empty())
    lines.push_back(fmt::format("Measured at {} by clsel {}.", report.measured_at, report.clsel_version));
  return lines;
}

}  // namespace clsel::command
