#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "command/report.hpp"
#include "model/text.hpp"

namespace clsel::command {
namespace {

constexpr std::size_t columns = 100;

// Breaks at spaces, or within a word that is too long, though never within a UTF-8 character. A saved report may
// hold control characters, which must not reach the terminal.
std::string wrap(std::string_view first_indent, std::string text, std::size_t indent) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < 0x20 || c == 0x7F; }, ' ');
  std::string lines;
  std::string lead(first_indent);
  for (std::string_view rest = text; !rest.empty(); lead.assign(indent, ' ')) {
    std::size_t end = std::min(rest.size(), columns - lead.size());
    if (const std::size_t space = rest.rfind(' ', end);
        end < rest.size() && space != std::string_view::npos && space > 0)
      end = space;
    while (end > 1 && end < rest.size() && (static_cast<unsigned char>(rest[end]) & 0xC0U) == 0x80) --end;
    lines += fmt::format("{}{}\n", lead, rest.substr(0, end));
    rest = trim(rest.substr(end));
  }
  return lines;
}

std::string detail(std::string text) { return wrap("     ", std::move(text), 7); }

std::string name_and_place(const Survey& survey, const DeviceFacts& facts) {
  const bool one_rank = std::ranges::all_of(
      survey.devices, [&](const Device& other) { return other.facts.rank == 0 && other.facts.host == facts.host; });
  return one_rank ? full_name(facts) : fmt::format("{} on {}, rank {}", full_name(facts), facts.host, facts.rank);
}

std::string time_or_dash(double seconds) { return seconds > 0 ? format_seconds(seconds) : "-"; }

std::string transfer_lines(const std::vector<TransferRate>& transfers) {
  std::vector<std::uint64_t> sizes;
  for (const TransferRate& rate : transfers) {
    if (std::ranges::count(sizes, rate.bytes) == 0 && sizes.size() < 5) sizes.push_back(rate.bytes);
  }
  std::string text = fmt::format("     {:<22}", "transfers, GB/s");
  for (const std::uint64_t bytes : sizes) text += fmt::format("{:>14}", format_bytes(static_cast<double>(bytes)));
  for (const int row : {0, 1, 2, 3}) {
    const bool pinned = row >= 2;
    const bool to_device = row % 2 == 0;
    text += fmt::format("\n       {:<20}",
                        fmt::format("{} {}", pinned ? "pinned" : "pageable", to_device ? "to device" : "to host"));
    for (const std::uint64_t bytes : sizes) {
      const auto rate = std::ranges::find_if(transfers, [&](const TransferRate& r) {
        return r.bytes == bytes && r.pinned == pinned && r.to_device == to_device;
      });
      text += fmt::format("{:>14}", rate == transfers.end()
                                        ? "-"
                                        : fmt::format("{} ({:.0f}%)", format_number(rate->gbs), 100 * rate->spread));
    }
  }
  return text + "\n";
}

std::string figure_lines(const Device& device) {
  const Profile& profile = device.profile;
  std::string text;
  for (const auto& [label, seconds, spread] : {std::tuple{"T", profile.t_kernel, profile.t_kernel_spread},
                                               {"T'", profile.t_exchange, profile.t_exchange_spread}}) {
    text += fmt::format("     {:<15}{:>8} {:<10}{:>7}\n", label, format_number(seconds * 1e3), "ms",
                        fmt::format("({:.0f}%)", 100 * spread));
  }
  for (const FigureKind& kind : figure_kinds) {
    const Figure* figure = find_figure(device, kind.name);
    if (figure == nullptr) continue;
    const std::string numbers = figure->value > 0
                                    ? fmt::format("{:>8.8} {:<10}{:>7.7}", format_number(figure->value), kind.unit,
                                                  fmt::format("({:.0f}%)", 100 * figure->spread))
                                    : fmt::format("{:>8}{:18}", "-", "");
    const std::string lead = fmt::format("     {:<15}{}", kind.label, numbers);
    text += figure->note.empty() ? lead + "\n" : wrap(lead + "  ", figure->note, lead.size() + 2);
  }
  return profile.transfers.empty() ? text : text + transfer_lines(profile.transfers);
}

}  // namespace

std::string skipped_lines(const Survey& survey) {
  std::string text = survey.skipped.empty() ? "" : "\nSkipped:\n";
  for (const Skipped& entry : survey.skipped) {
    text += wrap("  ",
                 fmt::format("{}{}: {}", entry.driver, entry.host.empty() ? "" : " on " + entry.host, entry.reason), 4);
  }
  return text;
}

std::string devices_table(const Survey& survey) {
  std::string text =
      fmt::format("{:>3}  {:<22} {:<11} {:>5} {:>6} {:>9}  {}\n", "#", "id", "type", "units", "MHz", "memory", "fp64");
  for (std::size_t i = 0; i < survey.devices.size(); ++i) {
    const DeviceFacts& facts = survey.devices[i].facts;
    text += fmt::format("{:>3}  {:<22} {:<11} {:>5} {:>6} {:>9}  {}\n", i, facts.id, name_of(facts.type),
                        facts.compute_units, facts.clock_mhz, format_bytes(static_cast<double>(facts.memory_bytes)),
                        facts.fp64 ? "yes" : "no");
    text += detail(name_and_place(survey, facts)) +
            detail(fmt::format("{}, driver {}{}", facts.platform, facts.driver_version,
                               facts.pci.empty() ? "" : ", PCI " + facts.pci));
    if (const auto sharers = core_sharers(survey, i); !sharers.empty())
      text += detail("shares cores with " + join(sharers, ", "));
    if (!facts.leased.empty()) text += detail(facts.leased);
    if (!facts.quarantine.empty()) text += detail("it is quarantined: " + facts.quarantine);
  }
  return text + skipped_lines(survey);
}

std::string report_table(const Report& report) {
  const auto& devices = report.survey.devices;
  const auto all_remarks = remarks(report);
  std::string text =
      fmt::format("{:>3}  {:<22} {:>9} {:>9} {:>9}  {:<6}  {}\n", "#", "id", "T", "T'", "P", "isCalc", "verdict");
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const Verdict& verdict = report.selection.verdicts[i];
    const Profile& profile = devices[i].profile;
    text += wrap(fmt::format("{:>3}  ", i),
                 fmt::format("{:<22} {:>9} {:>9} {:>9}  {:<6}  {}", devices[i].facts.id, time_or_dash(profile.t_kernel),
                             time_or_dash(profile.t_exchange), time_or_dash(verdict.p), verdict.is_calc ? "yes" : "no",
                             verdict.selected ? "selected" : "dropped"),
                 7);
    const std::string& driver = devices[i].facts.driver_version;
    text += detail(name_and_place(report.survey, devices[i].facts) + (driver.empty() ? "" : ", driver " + driver));
    text += detail(verdict.reason);
    for (const std::string& remark : all_remarks[i]) text += detail(remark);
  }
  text += "\n";
  for (const std::string& line : conclusions(report)) text += wrap("", line, 2);
  return text + skipped_lines(report.survey);
}

std::string figures_text(const Survey& survey, std::size_t device) {
  const Device& own = survey.devices[device];
  if (find_figure(own, "fp32_gflops") == nullptr) return {};
  return "\n" + wrap(fmt::format("{:>3}  ", device), describe(own.facts), 5) + figure_lines(own);
}

}  // namespace clsel::command
