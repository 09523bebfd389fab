#include <unistd.h>

#include "api/summary_text.hpp"
#include "command/commands.hpp"
#include "command/compare.hpp"
#include "command/job.hpp"
#include "command/report.hpp"
#include "command/trace.hpp"
#include "files/io.hpp"

namespace clsel::command {
namespace {

struct RunFlags {
  std::string job;
  std::string scheduler;
  std::uint64_t chunks = 0;
  bool check = false;
  double tolerance = 0;
  std::string summary;
  std::string trace;
  std::string from;
};

struct Outcome {
  Summary summary;
  std::vector<std::string> warnings;
};

class ProgressLine {
 public:
  ProgressLine(Session& session, double launches) : session_(session) {
    if (isatty(STDERR_FILENO) == 0) return;
    session.on_progress = [this, launches](double done) {
      fmt::print(stderr, "\r[{:<40}] {:3.0f}%", std::string(static_cast<std::size_t>(40 * done / launches), '#'),
                 100 * done / launches);
      shown_ = true;
    };
  }
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    session_.on_progress = {};
    if (shown_) std::fputs("\r\033[K", stderr);
  }

 private:
  Session& session_;
  bool shown_ = false;
};

// Runs the launches, and brings back the buffers that are saved, or all.
void execute(Session& session, const Job& job, const Workload& workload, bool all_buffers) {
  const BoundWorkload bound = bind(workload, session);
  const ProgressLine progress(session, static_cast<double>(job.repeat) * static_cast<double>(bound.launches.size()));
  for (std::uint64_t round = 0; round < job.repeat; ++round) {
    for (const Launch& launch : bound.launches) session.launch(launch);
  }
  for (std::size_t i = 0; i < bound.buffers.size(); ++i) {
    if (all_buffers || !job.buffers[i].save.empty())
      session.request({{bound.buffers[i], bound.buffers[i].whole()}, true, false});
  }
  session.wait();
}

void check_against(const WorkloadCopy& reference, const Job& job, Cluster& cluster, const Device& device,
                   double tolerance) {
  Session session(cluster, {device}, {.learns = false});
  try {
    execute(session, job, undeclared(reference.workload), true);
  } catch (const Error& error) {
    if (error.fault() != Fault::bad_input) throw;
    note("the job does not fit one device whole, so the check relies on its declarations");
    execute(session, job, reference.workload, true);
  }
  for (std::size_t i = 0; i < job.buffers.size(); ++i) {
    const files::Array& array = job.buffers[i].array;
    if (const auto wrong = difference(static_cast<ElementType>(array.type()), array.bytes(),
                                      reference.workload.buffers[i], tolerance)) {
      fail(Fault::failed,
           "check failed: in buffer \"{}\", {}\nthe reference ran whole on {}; make sure that each argument's access, "
           "slice and halo "
           "cover all that the kernel touches",
           job.buffers[i].name, *wrong, describe(device.facts));
    }
  }
  fmt::print("check passed: the results equal those of {} alone\n", device.facts.id);
}

// The saved report's measurements stand in for probing the devices that it knows.
void adopt_report(const std::string& path, Survey& survey) {
  Report report;
  load_report(path, report);
  for (Device& device : survey.devices) {
    const auto saved = std::ranges::find_if(report.survey.devices,
                                            [&](const Device& other) { return other.facts.id == device.facts.id; });
    if (saved == report.survey.devices.end()) reject("{} does not have the device {}", path, describe(device.facts));
    device.profile = saved->profile;
    device.link = saved->link;
  }
}

void run_job(const RunFlags& flags, const SelectionOptions& selection, Cluster& cluster, Outcome& outcome) {
  const EngineOptions options{parse_scheduler(setting(flags.scheduler, "CLSEL_SCHEDULER", "adaptive")), flags.chunks,
                              !flags.trace.empty()};
  const Job job = load_job(flags.job);
  for (const JobBuffer& buffer : job.buffers) {
    if (!buffer.save.empty()) files::check_savable(buffer.save, buffer.array);
  }
  Survey survey = discover(cluster);
  flags.from.empty() ? measure(cluster, survey, selection, Measuring::when_needed) : adopt_report(flags.from, survey);
  const Choice choice = choose(survey, selection);
  outcome.warnings = choice.warnings;
  for (const std::string& warning : choice.warnings) note("warning: " + warning);

  const auto reference = flags.check ? std::optional<WorkloadCopy>(job.workload) : std::nullopt;
  std::exception_ptr failure;
  {
    Session session(cluster, choice.devices, options);
    try {
      execute(session, job, job.workload, flags.check);
    } catch (const Error&) {
      failure = std::current_exception();
    }
    outcome.summary = session.summary();
    if (!flags.trace.empty()) files::write_text(flags.trace, trace_json(session.trace(), choice.devices));
  }
  if (failure) std::rethrow_exception(failure);
  fmt::print("{}", summary_text(outcome.summary, {}));

  if (reference) {
    // The best device that has shown that it can do the job.
    const auto& tallies = outcome.summary.devices;
    const auto able = std::ranges::find_if(tallies, [](const DeviceSummary& device) { return device.note.empty(); });
    check_against(*reference, job, cluster, choice.devices[able == tallies.end() ? 0 : able - tallies.begin()],
                  flags.tolerance);
  }
  for (const JobBuffer& buffer : job.buffers) {
    if (!buffer.save.empty()) files::save(buffer.save, buffer.array);
  }
}

}  // namespace

int run(const Arguments& arguments, Cluster& cluster) {
  common::CommandLine command_line("clsel run JOB [options]",
                                   "Runs a job's kernels on the selected devices of all ranks.");
  RunFlags flags;
  command_line.operand("JOB", flags.job, true);
  command_line.option("scheduler", flags.scheduler, "NAME", "adaptive (default), greedy, even or learned");
  command_line.option("chunks", flags.chunks, "N", "cut each launch into N chunks");
  command_line.flag("check", flags.check, "compare the results with those of one device");
  command_line.option("tolerance", flags.tolerance, "X",
                      "the relative difference that --check allows in floating point");
  command_line.option("summary", flags.summary, "FILE", "write what each device did as JSON");
  command_line.option("trace", flags.trace, "FILE", "write a timeline that Perfetto opens");
  command_line.option("from", flags.from, "REPORT.json", "select by a saved report of these devices");
  const SelectionFlags selection(command_line);
  if (!command_line.parse(arguments)) return 0;
  for (const std::string& output : {flags.summary, flags.trace}) {
    if (!output.empty()) files::check_writable(output);
  }

  Outcome outcome;
  const auto write_summary = [&](const std::string& error) {
    if (!flags.summary.empty())
      files::write_text(flags.summary, summary_json(outcome.summary, outcome.warnings, error));
  };
  try {
    run_job(flags, selection.options(), cluster, outcome);
  } catch (const std::exception& error) {
    write_summary(error.what());
    throw;
  }
  write_summary("");
  return 0;
}

}  // namespace clsel::command
