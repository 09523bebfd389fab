#include <fmt/core.h>

#include <algorithm>
#include <cmath>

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

struct Bar {
  std::size_t device = 0;
  double value = 0;
  std::string text;
};

std::string bar_chart(const Report& report, std::string_view title, const std::vector<Bar>& bars, double mark) {
  if (bars.empty()) return {};
  const double longest = std::ranges::max(bars, {}, &Bar::value).value;
  std::string html = fmt::format("<figure><figcaption>{}</figcaption><div class=\"bars\">\n", title);
  for (const Bar& bar : bars) {
    html += fmt::format(
        "<span class=\"label\">{0} &middot; {1}</span><span class=\"track\"><span class=\"bar {2}\" "
        "style=\"width:{3:.2f}%\"></span>",
        bar.device, escape(report.survey.devices[bar.device].facts.name),
        report.selection.verdicts[bar.device].selected ? "kept" : "dropped", 100 * bar.value / longest);
    if (mark > 0 && mark <= longest)
      html += fmt::format("<span class=\"mark\" style=\"left:{:.2f}%\"></span>", 100 * mark / longest);
    html += fmt::format("</span><span class=\"value\">{}</span>\n", bar.text);
  }
  return html + "</div></figure>\n";
}

std::string verdict_table(const Report& report) {
  const auto all_remarks = remarks(report);
  const auto time = [](double seconds) { return seconds > 0 ? format_seconds(seconds) : "&ndash;"; };
  std::string html = "<div class=\"scroll\"><table><tr><th>#<th>Device<th>T<th>T&prime;<th>P<th>isCalc<th>Verdict\n";
  for (std::size_t i = 0; i < report.survey.devices.size(); ++i) {
    const Device& device = report.survey.devices[i];
    const Verdict& verdict = report.selection.verdicts[i];
    html += fmt::format(
        "<tr><td>{}<td>{}<br><small>{} {}</small><td class=\"n\">{}<td class=\"n\">{}<td "
        "class=\"n\">{}<td>{}<td><b>{}</b>: {}",
        i, escape(device.facts.name), escape(device.facts.id), escape(device.facts.host), time(device.profile.t_kernel),
        time(device.profile.t_exchange), time(verdict.p), verdict.is_calc ? "yes" : "no",
        verdict.selected ? "selected" : "dropped", escape(verdict.reason));
    for (const std::string& remark : all_remarks[i]) html += fmt::format("<br><small>{}</small>", escape(remark));
    html += "\n";
  }
  return html + "</table></div>\n";
}

// Bandwidth against size, which has a logarithmic axis from 4 KiB to 64 MiB.
std::string transfer_chart(const Device& device, std::size_t position) {
  const auto& rates = device.profile.transfers;
  const double top = rates.empty() ? 0 : std::ranges::max(rates, {}, &TransferRate::gbs).gbs;
  if (top <= 0) return {};
  const auto x_of = [](double bytes) { return 50 + (std::log2(bytes) - 12) / 14 * 360; };
  std::string svg = fmt::format(
      "<figure><figcaption>Transfers, GB/s: {} &middot; {}</figcaption><svg viewBox=\"0 0 440 232\" role=\"img\">\n",
      position, escape(device.facts.name));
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
  for (const std::string& line : conclusions(report)) html += fmt::format("<p>{}</p>\n", escape(line));
  html += verdict_table(report);

  std::vector<Bar> bars;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    if (const double p = report.selection.verdicts[i].p; p > 0) bars.push_back({i, p, format_seconds(p)});
  }
  html += bar_chart(report, "P: shorter is better. Selected devices are blue, and the line is the threshold.", bars,
                    report.selection.threshold);
  html += "<div class=\"charts\">\n";
  for (const FigureKind& kind : figure_kinds) {
    bars.clear();
    for (std::size_t i = 0; i < devices.size(); ++i) {
      const Figure* figure = find_figure(devices[i], kind.name);
      if (figure != nullptr && figure->value > 0)
        bars.push_back(
            {i, figure->value,
             fmt::format("{} <small>({:.0f}%)</small>", format_number(figure->value), 100 * figure->spread)});
    }
    html += bar_chart(report, fmt::format("{}, {}", kind.label, kind.unit), bars, 0);
  }
  html += "</div><div class=\"charts\">\n";
  for (std::size_t i = 0; i < devices.size(); ++i) html += transfer_chart(devices[i], i);
  html +=
      "</div>\n<p><small>Each figure is the best of its repeats. In brackets: how much worse the median "
      "was.</small></p>\n";

  if (!report.survey.skipped.empty()) html += "<h2>Skipped</h2>\n";
  for (const Skipped& entry : report.survey.skipped) {
    html += fmt::format("<p><b>{}</b> {}: {}</p>\n", escape(entry.driver), escape(entry.host), escape(entry.reason));
  }
  return html + "</html>\n";
}

}  // namespace clsel::command
