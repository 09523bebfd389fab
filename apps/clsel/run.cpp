#include <cstring>

#include "api/shared_folder.hpp"
#include "api/summary_text.hpp"
#include "api/trace.hpp"
#include "command/commands.hpp"
#include "command/execute.hpp"
#include "command/report.hpp"
#include "command/snapshots.hpp"
#include "files/io.hpp"
#include "model/compare.hpp"

namespace clsel::command {
namespace {

struct RunFlags {
  std::string job;
  std::string scheduler;
  EngineOptions engine;
  bool check = false;
  std::string checkpoint;
  double checkpoint_seconds = 0;
  bool resume = false;
  std::string summary;
  std::string trace;
  std::string from;
};

struct Outcome {
  Summary summary;
  std::vector<std::string> warnings;
};

// A kernel that was given up on a CPU still works in its buffers, so those stay until the process ends.
template <class Buffers>
auto kept_while_in_use(Buffers buffers) {
  const auto release = [](const Buffers* held) {
    if (!any_worker_stuck()) delete held;
  };
  return std::unique_ptr<const Buffers, decltype(release)>(new Buffers(std::move(buffers)));
}

void check_against(const Workload& start, const Job& job, Cluster& cluster, const Device& device,
                   const EngineOptions& options, const Summary& summary) {
  const auto reference = kept_while_in_use(WorkloadCopy(undeclared(start), Copying::all));
  const auto run_alone = [&](const Workload& workload, Inferring inferring) {
    Session session(cluster, {device},
                    {.learns = false,
                     .isolate = options.isolate,
                     .inferring = inferring,
                     .launch_timeout_seconds = options.launch_timeout_seconds},
                    warn);
    execute(session, job, workload, {.all_buffers = true});
  };
  try {
    run_alone(reference->workload, Inferring::never);
  } catch (const Error& error) {
    if (error.fault() != Fault::bad_input) throw;
    note("the job does not fit one device whole, so the check relies on its footprints");
    run_alone({start.kernels, reference->workload.buffers, start.launches}, Inferring::always);
  }
  for (std::size_t name = 0; name < job.buffers.size(); ++name) {
    const std::size_t i = job.holder_of(name, job.repeat);
    if (const auto wrong = difference(static_cast<ElementType>(job.buffers[i].form.type()), job.workload.buffers[i],
                                      reference->workload.buffers[i], options.tolerance)) {
      fail(Fault::failed,
           "check failed: in buffer \"{}\", {}\nthe reference ran whole on {}\nno wrong declaration showed; the kernel "
           "may race or depend on a vendor's rounding (see --tolerance), or a device may be faulty (see --spot-check)",
           job.buffers[name].name, *wrong, describe(device.facts));
    }
  }
  if (summary.launches_split == 0 && !summary.check.tested_any())
    return fmt::print("check passed, but it shows nothing: no launch was split, and no declaration was tested\n");
  fmt::print("check passed: the results equal those of {} alone\n", device.facts.id);
}

// Returns the number of launches that are done already.
std::uint64_t resume(const CheckpointFile& checkpoint, const Workload& workload, bool wanted) {
  if (!checkpoint.exists()) {
    if (wanted)
      note(fmt::format("there is no {} yet, so the job starts from the beginning", checkpoint.path().string()));
    return 0;
  }
  if (!wanted) reject("{} holds an unfinished job; give --resume, or remove it", checkpoint.path().string());
  const std::uint64_t launches =
      checkpoint.load([&](std::size_t buffer, std::uint64_t first, std::span<std::byte> piece) {
        if (!workload.distributed.contains(buffer)) std::ranges::copy(piece, &workload.buffers[buffer][first]);
      });
  note(fmt::format("resuming after launch {}", launches));
  return launches;
}

// The saved report's measurements stand in for probing the devices that it knows.
void adopt_report(const std::string& path, Survey& survey) {
  Report report;
  load_report(path, report);
  for (Device& device : survey.devices) {
    const Device* saved = find_device(report.survey.devices, device.facts.id);
    if (saved == nullptr) reject("{} does not have the device {}", path, describe(device.facts));
    if (!saved->profile.unavailable) device.profile = saved->profile;
    device.link = saved->link;
  }
}

void note_untried_cards(const Survey& survey, const SelectionOptions& options, const std::string& job) {
  const Selection selection = select(survey.devices, options);
  std::vector<std::string> cards;
  for (const std::size_t i : contenders(survey.devices, options)) {
    const Device& device = survey.devices[i];
    if (!selection.verdicts[i].selected && device.facts.type != DeviceType::cpu && device.profile.measured() &&
        device.profile.limit.empty() && device.workload_time == 0)
      cards.push_back(describe(device.facts));
  }
  if (cards.empty()) return;
  const std::string others = cards.size() > 1 ? fmt::format(" and {} more", cards.size() - 1) : "";
  note(
      fmt::format("{}{} lost on the probe's kernel; `clsel probe --job {}` times every device on this job's, and later "
                  "runs go by that",
                  cards[0], others, job));
}

Choice choose_devices(const RunFlags& flags, const std::string& workload, const SelectionOptions& selection,
                      Cluster& cluster) {
  Survey survey = discover(cluster);
  if (flags.from.empty()) {
    measure(cluster, survey, selection, Measuring::when_needed);
  } else {
    adopt_report(flags.from, survey);
    test_contenders(cluster, survey, selection);
  }
  Choice choice = choose_for(workload, cluster, survey, selection);
  note_warnings(choice.warnings);
  if (flags.from.empty()) note_untried_cards(survey, selection, flags.job);
  return choice;
}

void save_distributed(Session& session, const Job& job, const std::vector<BufferRef>& buffers) {
  for (std::size_t name = 0; name < buffers.size(); ++name) {
    if (buffers[job.holder_of(name, job.repeat)].distributed() && !job.buffers[name].save.empty())
      save_buffer(session, job, buffers, name, job.repeat);
  }
}

void save_others(const Job& job) {
  for (std::size_t name = 0; name < job.buffers.size(); ++name) {
    std::optional<files::Array> array = job.buffers[job.holder_of(name, job.repeat)].array;
    if (!array || job.buffers[name].save.empty()) continue;
    array->reshape(job.buffers[name].form.shape());
    files::save(job.buffers[name].save_path(job.repeat), *array);
  }
}

void run_job(const RunFlags& flags, const SelectionOptions& selection, Cluster& cluster, Outcome& outcome) {
  EngineOptions options = flags.engine;
  options.scheduler = parse_scheduler(setting(flags.scheduler, "CLSEL_SCHEDULER", "adaptive"));
  options.trace = !flags.trace.empty();
  options.checking = flags.check ? Checking::full : checking_from_environment();
  options.learns = options.checking != Checking::full;
  check(options);
  const SharedFolder folder(options.shared_folder);
  options.shared_folder = folder.path();
  cluster.set_patience(options.patience_seconds);
  if (flags.checkpoint.empty() && (flags.resume || flags.checkpoint_seconds > 0))
    reject("--resume and --checkpoint-every need --checkpoint DIR");
  const auto loaded = kept_while_in_use(load_job(flags.job, flags.check           ? Holding::on_head
                                                            : cluster.ranks() > 1 ? Holding::on_ranks
                                                                                  : Holding::on_one_rank));
  const Job& job = *loaded;
  for (const JobBuffer& buffer : job.buffers) {
    if (!buffer.save.empty()) files::check_savable(buffer.save_path(job.repeat), buffer.form);
  }
  // A wrong declaration may let a kernel change any buffer.
  const auto start = flags.check ? std::optional(WorkloadCopy(job.workload, Copying::all)) : std::nullopt;
  std::optional<CheckpointFile> checkpoint;
  Execution how{.all_buffers = flags.check, .takes_snapshots = true, .checkpoint_seconds = flags.checkpoint_seconds};
  if (!flags.checkpoint.empty()) {
    how.checkpoint = &checkpoint.emplace(flags.checkpoint, job);
    how.first_launch = resume(*checkpoint, job.workload, flags.resume);
  }
  options.workload = workload_name(job.workload);
  const Choice choice = choose_devices(flags, options.workload, selection, cluster);
  outcome.warnings = choice.warnings;

  if (options.spot_share > 0 && choice.devices.size() == 1) note("warning: spot checks need a second device");
  std::exception_ptr failure;
  {
    Session session(cluster, choice.devices, options, warn);
    try {
      save_distributed(session, job, execute(session, job, job.workload, how));
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    outcome.summary = session.summary();
    if (!flags.trace.empty()) files::write_text(flags.trace, trace_json(session.trace(), choice.devices));
  }
  if (failure) std::rethrow_exception(failure);
  fmt::print("{}{}", summary_text(outcome.summary, {}), check_text(outcome.summary.check));

  if (start) {
    // The best device that has shown that it can do the job.
    const auto& tallies = outcome.summary.devices;
    const auto able = std::ranges::find_if(tallies, [](const DeviceSummary& device) { return device.note.empty(); });
    check_against({job.workload.kernels, start->workload.buffers, job.workload.launches}, job, cluster,
                  choice.devices[able == tallies.end() ? 0 : able - tallies.begin()], options, outcome.summary);
  }
  save_others(job);
  if (checkpoint) checkpoint->remove();
}

}  // namespace

int run(const Arguments& arguments, Cluster& cluster) {
  common::CommandLine command_line("clsel run JOB [options]",
                                   "Runs a job's kernels on the selected devices of all ranks.");
  RunFlags flags;
  command_line.operand("JOB", flags.job, true);
  command_line.option("scheduler", flags.scheduler, "NAME", "adaptive (default), greedy, even or learned");
  command_line.option("chunks", flags.engine.chunks, "N", "cut each launch into N chunks");
  command_line.flag("check", flags.check, "test the declarations, and compare the results with one device's");
  command_line.option("spot-check", flags.engine.spot_share, "SHARE",
                      "run this share of chunks on a second device too");
  command_line.option("tolerance", flags.engine.tolerance, "X",
                      "the relative difference that checks allow in floating point");
  command_line.flag("isolate", flags.engine.isolate, "give each device a process of its own");
  command_line.option("patience", flags.engine.patience_seconds, "SECONDS",
                      "the silence after which a rank is lost (8)");
  command_line.option("launch-timeout", flags.engine.launch_timeout_seconds, "SECONDS",
                      "give up a device that takes longer for one chunk (0: never)");
  command_line.option("checkpoint", flags.checkpoint, "DIR", "keep the job's state there until it is done");
  command_line.option("checkpoint-every", flags.checkpoint_seconds, "SECONDS", "instead of as often as is cheap");
  command_line.flag("resume", flags.resume, "continue from the checkpoint, if there is one");
  command_line.option("shared-dir", flags.engine.shared_folder, "DIR",
                      "a folder that all ranks see, for the checkpoints of distributed buffers");
  command_line.summary_option(flags.summary, "write what each device did as JSON");
  command_line.option("trace", flags.trace, "FILE", "write a timeline that Perfetto opens");
  command_line.option("from", flags.from, "REPORT.json", "select by a saved report of these devices");
  const SelectionFlags selection(command_line);
  if (!command_line.parse(arguments)) return 0;
  if (!flags.summary.empty()) files::check_writable(flags.summary);

  Outcome outcome;
  const auto write_summary = [&](const std::string& error) {
    if (!flags.summary.empty())
      files::write_text(flags.summary, summary_json(outcome.summary, outcome.warnings, error));
  };
  if (!files::is_stream(flags.summary)) write_summary("the run was stopped, or has not ended yet");
  try {
    refuse_same_file(flags.summary, flags.trace);
    if (!flags.trace.empty()) files::check_writable(flags.trace);
    run_job(flags, selection.options(), cluster, outcome);
    if (std::fflush(stdout) != 0) fail(Fault::failed, "cannot write to standard output: {}", std::strerror(errno));
  } catch (const std::exception& error) {
    write_summary(error.what());
    throw;
  }
  write_summary("");
  return 0;
}

}  // namespace clsel::command
