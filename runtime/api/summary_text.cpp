#include "api/summary_text.hpp"

#include <fmt/core.h>

#include "store/json.hpp"

namespace clsel {

std::string summary_json(const Summary& summary, const std::vector<std::string>& warnings, const std::string& error) {
  Json json{{"format", json_format}, {"status", error.empty() ? "ok" : "failed"}};
  if (!error.empty()) json["error"] = error;
  json.update(Json(summary));
  for (Json& kernel : json["kernels"]) {
    for (Json& reason : kernel["reasons"]) {
      if (reason["argument"] < 0) reason["argument"] = nullptr;
      if (reason["line"] == 0) reason["file"] = reason["line"] = nullptr;
    }
  }
  json["warnings"] = warnings;
  return to_text(json);
}

std::string check_text(const CheckSummary& check) {
  std::string text;
  if (check.launches_refused > 0) {
    text = fmt::format("the check has refused {} launch{}\n", check.launches_refused,
                       check.launches_refused == 1 ? "" : "es");
  } else if (check.tested_any()) {
    text = fmt::format("the declarations are right: {} launch{} by analysis, {} by runs with poisoned memory\n",
                       check.launches_proven, check.launches_proven == 1 ? "" : "es", check.launches_tried);
  } else if (!check.untested.empty()) {
    text = "the check could test no declaration\n";
  }
  for (const auto& [cause, count] : check.untested)
    text += fmt::format("  not tested in {} launch{}: {}\n", count, count == 1 ? "" : "es", cause);
  return text;
}

std::string summary_text(const Summary& summary, const std::vector<std::string>& warnings) {
  std::string text;
  for (const std::string& warning : warnings) text += fmt::format("warning: {}\n", warning);
  text += fmt::format("{} launch{} ({} split) in {}", summary.launches, summary.launches == 1 ? "" : "es",
                      summary.launches_split, format_seconds(summary.seconds));
  if (summary.predicted_seconds > 0) text += fmt::format(", predicted {}", format_seconds(summary.predicted_seconds));
  text += fmt::format(", {} moved\n", format_bytes(static_cast<double>(summary.bytes_moved)));

  if (summary.launches_replayed > 0)
    text += fmt::format("{} launches ran again from a checkpoint\n", summary.launches_replayed);
  if (summary.spot_checks > 0) text += fmt::format("{} chunks were checked on another device\n", summary.spot_checks);

  double work_groups = 0;
  for (const DeviceSummary& device : summary.devices) work_groups += static_cast<double>(device.work_groups);
  text += fmt::format("  {:<20} {:>4} {:>7} {:>6} {:>9}  {}\n", "device", "rank", "chunks", "share", "busy", "name");
  for (const DeviceSummary& device : summary.devices) {
    text += fmt::format("  {:<20} {:>4} {:>7} {:>5.1f}% {:>9}  {:.46}\n", device.id, device.rank, device.chunks,
                        100 * static_cast<double>(device.work_groups) / std::max(work_groups, 1.0),
                        device.chunks > 0 ? format_seconds(device.busy_seconds) : "-", device.name);
    if (!device.note.empty()) text += fmt::format("    {}: {}\n", device.failed ? "failed" : "sat out", device.note);
  }
  for (const auto& [name, kernel] : summary.kernels) {
    for (const CountedReason& reason : kernel.reasons)
      text += fmt::format("{} ran on one device{}: {}\n", name,
                          reason.count > 1 ? fmt::format(" {} times", reason.count) : "", describe(reason));
  }
  return text;
}

}  // namespace clsel
