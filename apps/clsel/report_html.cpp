#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "command/report.hpp"
#include "embedded/report_css.hpp"
#include "model/text.hpp"

namespace clsel::command {
namespace {

std::string escape(std::string_view text) {
  std::string html;
  for (const char c : text) {
    const bool special = std::string_view("<>&\"'").find(c) != std::string_view::npos;
    html += special ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return html;
}

// Up to here, the table of all devices is short enough to be open from the start.
constexpr std::size_t few_devices = 8;

using Kind = std::vector<std::size_t>;

std::string time_cell(double seconds) {
  return fmt::format("<td class=\"n\">{}", seconds > 0 ? format_seconds(seconds) : "&ndash;");
}

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string kind_label(const Report& report, const Kind& kind) {
  const std::string name = escape(full_name(report.survey.devices[kind[0]].facts));
  return kind.size() == 1 ? fmt::format("{} &middot; {}", kind[0], name)
                          : fmt::format("{} &times; {}", kind.size(), name);
}

// Those above 0, ascending.
std::vector<double> values_of(const Kind& kind, const std::function<double(std::size_t)>& value_of) {
  std::vector<double> values;
  for (const std::size_t i : kind) {
    if (const double value = value_of(i); value > 0) values.push_back(value);
  }
  std::ranges::sort(values);
  return values;
}

double median_of(const std::vector<double>& values) { return values.empty() ? 0 : values[(values.size() - 1) / 2]; }

// A bar for the median of each kind, and a tick for each of its devices.
std::string bar_chart(const Report& report, const std::vector<Kind>& kinds, std::string_view title,
                      const std::function<double(std::size_t)>& value_of,
                      const std::function<std::string(const Kind&, double)>& text_of, double mark = 0) {
  double longest = 0;
  for (std::size_t i = 0; i < report.survey.devices.size(); ++i) longest = std::max(longest, value_of(i));
  if (longest == 0) return {};
  std::string html = fmt::format("<figure><figcaption>{}</figcaption><div class=\"bars\">\n", title);
  for (const Kind& kind : kinds) {
    const std::vector<double> values = values_of(kind, value_of);
    if (values.empty()) continue;
    const bool kept = std::ranges::any_of(kind, [&](std::size_t i) { return report.selection.verdicts[i].selected; });
    html += fmt::format(
        R"(<span class="label">{}</span><span class="track"><span class="bar {}" style="width:{:.1f}%"></span>)",
        kind_label(report, kind), kept ? "kept" : "dropped", 100 * median_of(values) / longest);
    std::set<long> ticks;
    for (const double value : values) ticks.insert(std::lround(200 * value / longest));
    for (const long tick : values.size() > 1 ? ticks : std::set<long>{})
      html += fmt::format(R"(<span class="tick" style="left:{}%"></span>)", static_cast<double>(tick) / 2);
    if (mark > 0 && mark <= longest)
      html += fmt::format(R"(<span class="mark" style="left:{:.1f}%"></span>)", 100 * mark / longest);
    html += fmt::format("</span><span class=\"value\">{}</span>\n", text_of(kind, median_of(values)));
  }
  return html + "</div></figure>\n";
}

std::string device_cell(const DeviceFacts& facts) {
  return fmt::format("<td>{}<br><small>{}{}</small>", escape(full_name(facts)), escape(facts.id),
                     facts.driver_version.empty() ? "" : ", driver " + escape(facts.driver_version));
}

std::string outlier_table(const Report& report) {
  const std::vector<Outlier> found = outliers(report);
  if (found.empty()) return "<p>No device has failed, and none is slower than its twins.</p>\n";
  std::string html = fmt::format("<h2>{} to look at</h2>\n", counted(found.size(), "device"));
  html += "<div class=\"scroll\"><table id=\"outliers\"><tr><th>#<th>Host<th>Device<th>Finding\n";
  for (const auto& [i, findings] : found) {
    const DeviceFacts& facts = report.survey.devices[i].facts;
    html += fmt::format("<tr><td>{}<td class=\"n\"><b>{}</b>{}<td>", i, escape(facts.host), device_cell(facts));
    for (const std::string& finding : findings) html += fmt::format("<div>{}</div>", escape(finding));
    html += "\n";
  }
  return html + "</table></div>\n";
}

// A driver that is skipped on many hosts for one reason takes one line.
std::string skipped_list(const Survey& survey) {
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> hosts;
  for (const Skipped& entry : survey.skipped) hosts[{entry.driver, entry.reason}].push_back(entry.host);
  std::string html = hosts.empty() ? "" : "<h2>Skipped drivers</h2>\n";
  for (const auto& [what, where] : hosts) {
    html += fmt::format("<p><b>{}</b>: {} <small>{}</small></p>\n", escape(what.first), escape(what.second),
                        escape(join(where, ", ")));
  }
  return html;
}

std::size_t hosts_among(const Survey& survey, const Kind& devices) {
  std::set<std::string_view> hosts;
  for (const std::size_t i : devices) hosts.insert(survey.devices[i].facts.host);
  return hosts.size();
}

std::string kind_table(const Report& report, const std::vector<Kind>& kinds) {
  const auto& devices = report.survey.devices;
  std::string html =
      "<h2>Kinds of device</h2>\n<div class=\"scroll\"><table id=\"kinds\"><tr><th>Device<th>Count<th>Hosts<th>Selected"
      "<th>Median T<th>Median T&prime;<th>Median P\n";
  for (const Kind& kind : kinds) {
    const auto median = [&](const std::function<double(std::size_t)>& value_of) {
      return time_cell(median_of(values_of(kind, value_of)));
    };
    html +=
        fmt::format("<tr><td>{}<td>{}<td>{}<td>{}{}{}{}\n", escape(full_name(devices[kind[0]].facts)), kind.size(),
                    hosts_among(report.survey, kind),
                    std::ranges::count_if(kind, [&](std::size_t i) { return report.selection.verdicts[i].selected; }),
                    median([&](std::size_t i) { return devices[i].profile.t_kernel; }),
                    median([&](std::size_t i) { return devices[i].profile.t_exchange; }),
                    median([&](std::size_t i) { return report.selection.verdicts[i].p; }));
  }
  return html + "</table></div>\n";
}

std::string verdict_table(const Report& report) {
  const auto all_remarks = remarks(report);
  const auto& devices = report.survey.devices;
  std::string html =
      fmt::format("<details{}><summary>Every device</summary>\n", devices.size() <= few_devices ? " open" : "");
  html += "<div class=\"scroll\"><table><tr><th>#<th>Host<th>Device<th>T<th>T&prime;<th>P<th>isCalc<th>Verdict\n";
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const Device& device = devices[i];
    const Verdict& verdict = report.selection.verdicts[i];
    html += fmt::format("<tr><td>{}<td class=\"n\">{}{}{}{}{}<td>{}<td><b>{}</b>: {}", i, escape(device.facts.host),
                        device_cell(device.facts), time_cell(device.profile.t_kernel),
                        time_cell(device.profile.t_exchange), time_cell(verdict.p), verdict.is_calc ? "yes" : "no",
                        verdict.selected ? "selected" : "dropped", escape(verdict.reason));
    for (const std::string& remark : all_remarks[i]) html += fmt::format("<br><small>{}</small>", escape(remark));
    html += "\n";
  }
  return html + "</table></div></details>\n";
}

std::string figure_charts(const Report& report, const std::vector<Kind>& kinds) {
  std::string html;
  for (const FigureKind& figure_kind : figure_kinds) {
    const auto figure_of = [&](std::size_t i) {
      const Figure* figure = find_figure(report.survey.devices[i], figure_kind.name);
      return figure != nullptr ? *figure : Figure{};
    };
    html += bar_chart(
        report, kinds, fmt::format("{}, {}", figure_kind.label, figure_kind.unit),
        [&](std::size_t i) { return figure_of(i).value; },
        [&](const Kind& kind, double value) {
          if (kind.size() > 1) return format_number(value);
          return fmt::format("{} <small>({:.0f}%)</small>", format_number(value), 100 * figure_of(kind[0]).spread);
        });
  }
  return html;
}

// Bandwidth against size, which has a logarithmic axis from 4 KiB to 64 MiB.
std::string transfer_chart(const Device& device, std::size_t position) {
  const auto& rates = device.profile.transfers;
  const double top = rates.empty() ? 0 : std::ranges::max(rates, {}, &TransferRate::gbs).gbs;
  if (top <= 0) return {};
  const auto x_of = [](double bytes) { return 50 + (std::log2(bytes) - 12) / 14 * 360; };
  std::string svg = fmt::format(
      "<figure><figcaption>Transfers in GB/s of device {}, {}</figcaption><svg viewBox=\"0 0 440 232\" role=\"img\">\n",
      position, escape(full_name(device.facts)));
  for (const double part : {0.0, 0.5, 1.0}) {
    svg +=
        fmt::format("<path class=\"grid\" d=\"M50 {0}H410\"/><text x=\"44\" y=\"{1}\" text-anchor=\"end\">{2}</text>\n",
                    170 - 160 * part, 174 - 160 * part, part > 0 ? format_number(part * top) : "0");
  }
  for (const double bytes : {0x1p12, 0x1p16, 0x1p20, 0x1p23, 0x1p26}) {
    svg += fmt::format("<text x=\"{:.0f}\" y=\"186\" text-anchor=\"middle\">{}</text>\n", x_of(bytes),
                       format_bytes(bytes));
  }
  for (const int line : {0, 1, 2, 3}) {
    const bool pinned = line >= 2;
    const bool to_device = line % 2 == 0;
    const std::string style = fmt::format("line {} {}", pinned ? "pinned" : "pageable", to_device ? "up" : "down");
    svg += fmt::format("<polyline class=\"{}\" points=\"", style);
    for (const TransferRate& rate : rates) {
      if (rate.pinned == pinned && rate.to_device == to_device)
        svg += fmt::format("{:.1f},{:.1f} ", x_of(static_cast<double>(rate.bytes)), 170 - 160 * rate.gbs / top);
    }
    const int x = to_device ? 50 : 240;
    const int y = pinned ? 222 : 205;
    svg += fmt::format("\"/><path class=\"{}\" d=\"M{} {}h26\"/><text x=\"{}\" y=\"{}\">{} to {}</text>\n", style, x, y,
                       x + 32, y + 4, pinned ? "pinned" : "pageable", to_device ? "device" : "host");
  }
  return svg + "</svg></figure>\n";
}

}  // namespace

std::string report_html(const Report& report) {
  const auto& devices = report.survey.devices;
  std::string html = fmt::format(
      "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\"><meta name=\"viewport\" "
      "content=\"width=device-width\">\n"
      "<title>clsel device report</title>\n<style>\n{}</style>\n<h1>clsel device report</h1>\n",
      embedded::report_css);
  Kind all(devices.size());
  std::iota(all.begin(), all.end(), 0);
  html += fmt::format("<p>{} on {}.</p>\n", counted(devices.size(), "device"),
                      counted(hosts_among(report.survey, all), "host"));
  for (const std::string& line : conclusions(report)) html += fmt::format("<p>{}</p>\n", escape(line));
  html += outlier_table(report) + skipped_list(report.survey);

  const std::vector<Kind> kinds = kinds_of(devices);
  if (kinds.size() < devices.size()) html += kind_table(report, kinds);
  html += verdict_table(report);
  const auto p_of_device = [&](std::size_t i) { return report.selection.verdicts[i].p; };
  html += bar_chart(
      report, kinds, "P: shorter is better. Selected devices are blue, and the orange line is the threshold.",
      p_of_device, [](const Kind&, double p) { return format_seconds(p); }, report.selection.threshold);
  html += "<div class=\"charts\">\n" + figure_charts(report, kinds) + "</div><div class=\"charts\">\n";
  for (Kind kind : kinds) {
    std::erase_if(kind, [&](std::size_t i) { return devices[i].profile.transfers.empty(); });
    if (kind.empty()) continue;
    std::ranges::sort(kind, {}, p_of_device);
    const std::size_t typical = kind[(kind.size() - 1) / 2];
    html += transfer_chart(devices[typical], typical);
  }
  return html + fmt::format(
                    "</div>\n<p><small>{} Of several twins, a bar is the median and a tick is one "
                    "device.</small></p>\n</html>\n",
                    spread_legend);
}

}  // namespace clsel::command
