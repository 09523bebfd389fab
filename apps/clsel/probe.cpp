#include "command/commands.hpp"
#include "command/job.hpp"
#include "command/report.hpp"
#include "files/io.hpp"

namespace clsel::command {

int probe(const Arguments& arguments, Cluster& cluster) {
  common::CommandLine command_line("clsel probe [--report] [options]",
                                   "Measures the OpenCL devices, and says which are worth using and why.");
  bool full = false;
  bool json = false;
  std::string html;
  std::string job_file;
  std::string from;
  command_line.flag("report", full, "also measure arithmetic, memory, transfers, SGEMM and power");
  command_line.flag("json", json, "print JSON");
  command_line.option("html", html, "FILE", "also write the report as one HTML page");
  command_line.option("job", job_file, "JOB", "rank the devices on this job's kernels");
  command_line.option("from", from, "REPORT.json", "judge a saved report instead of measuring");
  const SelectionFlags flags(command_line);
  if (!command_line.parse(arguments)) return 0;
  if (!from.empty() && !job_file.empty()) reject("--job needs live devices, so it cannot go with --from");
  if (!html.empty()) files::check_writable(html);

  Report report{.options = flags.options(), .job = job_file};
  if (from.empty()) {
    const std::optional<Job> job = job_file.empty() ? std::nullopt : std::optional(load_job(job_file));
    report.survey = discover(cluster);
    measure(cluster, report.survey, report.options, full || !html.empty() ? Measuring::everything : Measuring::always);
    if (job) rank_on(job->workload, cluster, report.survey, report.options);
  } else {
    load_report(from, report);
  }
  report.selection = select(report.survey.devices, report.options);

  if (!html.empty()) files::write_text(html, report_html(report));
  fmt::print("{}", json ? report_json(report) : report_table(report));
  for (const std::string& warning : choose(report.survey, report.options).warnings) note("warning: " + warning);
  return 0;
}

}  // namespace clsel::command
