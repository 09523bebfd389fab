#include <algorithm>

#include "command/commands.hpp"
#include "command/job.hpp"
#include "command/progress.hpp"
#include "command/report_changes.hpp"
#include "files/io.hpp"
#include "model/version.hpp"

namespace clsel::command {
namespace {

struct ProbeFlags {
  bool full = false;
  bool json = false;
  std::string html;
  std::string prometheus;
  std::string compare;
  std::string job;
  std::string from;
};

void print_now(std::string_view text) {
  fmt::print("{}", text);
  std::fflush(stdout);
}

void time_devices(Report& report, Cluster& cluster) {
  const std::optional<Job> job = report.job.empty() ? std::nullopt : std::optional(load_job(report.job));
  report.measured_at = timestamp();
  report.clsel_version = version();
  ProbeProgress progress(report.survey);
  ProbeProgress::show("asking the drivers for their devices");
  report.survey = discover(cluster);
  measure(cluster, report.survey, report.options, Measuring::always, progress.listener());
  if (!job) return;
  ProbeProgress::show("timing the job");
  rank_on(job->workload, cluster, report.survey, report.options);
}

// The table comes at once, and each device's figures as they are known.
void complete(Report& report, const ProbeFlags& flags, Cluster& cluster) {
  const bool as_table = !flags.json && flags.compare.empty();
  report.selection = select(report.survey.devices, report.options);
  if (as_table) print_now(report_table(report));
  bool first = true;
  const auto print_figures = [&](std::size_t device) {
    const std::string text = as_table ? figures_text(report.survey, device) : "";
    if (!text.empty()) print_now(std::exchange(first, false) ? fmt::format("\n{}\n{}", spread_legend, text) : text);
  };
  if (!flags.from.empty()) {
    for (std::size_t i = 0; i < report.survey.devices.size(); ++i) print_figures(i);
  } else if (flags.full || !flags.html.empty()) {
    ProbeProgress progress(report.survey);
    measure_figures(cluster, report.survey, report.options, progress.listener(print_figures));
    report.selection = select(report.survey.devices, report.options);
  }
}

void check_outputs(const ProbeFlags& flags) {
  std::vector<std::string> used{flags.from, flags.compare, flags.job};
  for (const std::string& output : {flags.html, flags.prometheus}) {
    if (output.empty() || files::is_stream(output)) continue;
    files::check_writable(output);
    if (std::ranges::any_of(used, [&](const std::string& other) { return files::same_file(output, other); }))
      reject("{} is named twice, and would be overwritten", output);
    used.push_back(output);
  }
}

void require_comparable(const Report& before, const Report& report, const std::string& path) {
  const auto subject = [](const Report& one) { return one.job.empty() ? "the probe" : one.job; };
  if (before.job != report.job) reject("{} has the times of {}, not of {}", path, subject(before), subject(report));
}

}  // namespace

int probe(const Arguments& arguments, Cluster& cluster) {
  common::CommandLine command_line("clsel probe [--report] [options]",
                                   "Measures the OpenCL devices, and says which are worth using and why.");
  ProbeFlags flags;
  command_line.flag("report", flags.full, "also measure arithmetic, memory, transfers, SGEMM and power");
  command_line.flag("json", flags.json, "print JSON");
  command_line.option("html", flags.html, "FILE", "also write the report as one HTML page");
  command_line.option("prometheus", flags.prometheus, "FILE", "also write metrics for node_exporter");
  command_line.option("compare", flags.compare, "OLD.json", "say only what has changed since that report");
  command_line.option("job", flags.job, "JOB", "rank the devices on this job's kernels");
  command_line.option("from", flags.from, "REPORT.json", "judge a saved report instead of measuring");
  const SelectionFlags selection(command_line);
  if (!command_line.parse(arguments)) return 0;
  if (!flags.from.empty() && !flags.job.empty()) reject("--job needs live devices, so it cannot go with --from");
  check_outputs(flags);

  Report report{.options = selection.options(), .job = flags.job};
  Report before;
  if (!flags.from.empty()) load_report(flags.from, report);
  if (!flags.compare.empty()) {
    load_report(flags.compare, before);
    require_comparable(before, report, flags.compare);
  }
  if (flags.from.empty()) time_devices(report, cluster);
  complete(report, flags, cluster);

  if (!flags.html.empty()) files::write_text(flags.html, report_html(report));
  if (!flags.prometheus.empty()) files::write_text(flags.prometheus, report_metrics(report));
  const std::vector<Change> changes = flags.compare.empty() ? std::vector<Change>{} : changes_between(before, report);
  if (flags.json) {
    Json document = report_json(report);
    if (!flags.compare.empty()) document["changes"] = changes_json(changes);
    print_now(to_text(document));
  } else if (!flags.compare.empty()) {
    print_now(changes_text(changes, before, report));
  }
  if (std::ranges::any_of(changes, &Change::worse))
    fail(Fault::unhealthy, "a device has got worse since {}", flags.compare);
  if (!flags.from.empty() && report.survey.devices.empty()) fail(Fault::no_device, "{} lists no device", flags.from);
  note_warnings(choose(report.survey, report.options).warnings);
  return 0;
}

}  // namespace clsel::command
