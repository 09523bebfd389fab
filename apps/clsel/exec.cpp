#include <unistd.h>

#include <csignal>
#include <cstring>

#include "api/leasing.hpp"
#include "api/local_node.hpp"
#include "api/summary_text.hpp"
#include "api/trace.hpp"
#include "command/exec_each.hpp"
#include "command/exec_ranks.hpp"
#include "files/io.hpp"
#include "node/affinity.hpp"
#include "opencl/confinement.hpp"
#include "schedule/policy.hpp"
#include "store/store.hpp"
#include "transport/helpers.hpp"
#include "transport/launcher.hpp"

namespace clsel::command {
namespace {

// The program takes this process's place, so signals and the exit code need no passing on.
[[noreturn]] void become(Arguments program) {
  const std::vector<char*> words = words_of(program);
  std::fflush(nullptr);
  std::signal(SIGXFSZ, SIG_DFL);
  execvp(words[0], words.data());
  reject("cannot run {}: {}", program[0], std::strerror(errno));
}

void add_split_flags(common::CommandLine& command_line, SplitSettings& settings) {
  command_line.option("scheduler", settings.scheduler, "NAME",
                      "with --split: adaptive (default), greedy, even or learned");
  command_line.option("chunks", settings.chunks, "N", "with --split: cut each launch into N chunks");
  command_line.option("launch-timeout", settings.launch_timeout_seconds, "SECONDS",
                      "with --split: give up a device that takes longer for one chunk (0: never)");
  command_line.flag("isolate", settings.isolate, "with --split: give each device a process of its own");
  command_line.summary_option(settings.summary, "with --split: write as JSON which kernels were split, and why not");
  command_line.option("trace", settings.trace, "FILE", "with --split: write a timeline that Perfetto opens");
}

// The program may change its folder, and may never use the device. An earlier run's file must not stay then.
void prepare_output(std::string& path, const std::string& initial_text) {
  if (path.empty()) return;
  files::check_writable(path);
  path = std::filesystem::absolute(path);
  if (!files::is_stream(path)) files::write_text(path, initial_text);
}

void settle_split_flags(SplitSettings& settings) {
  settings.scheduler = setting(settings.scheduler, "CLSEL_SCHEDULER", "adaptive");
  parse_scheduler(settings.scheduler);
  refuse_same_file(settings.summary, settings.trace);
  prepare_output(settings.summary, summary_json({}, {}, "no program has used the virtual device to its end"));
  prepare_output(settings.trace, trace_json({}, {}));
}

}  // namespace

int exec(const Arguments& arguments) {
  common::CommandLine command_line("clsel exec [options] -- PROGRAM [ARGUMENT...]",
                                   "Runs an OpenCL program that sees only the devices leased to it, best first.");
  node::LeaseRequest request;
  add_lease_flags(command_line, request);
  bool split = false;
  SplitSettings settings{.scheduler = ""};
  command_line.flag("split", split, "show it one device instead, which spreads its kernels over all selected ones");
  bool each = false;
  command_line.flag("each", each, "run one copy of it for each selected device, with CLSEL_INDEX and CLSEL_COUNT");
  add_split_flags(command_line, settings);
  const SelectionFlags selection(command_line);
  const auto dashes = std::ranges::find(arguments, "--");
  try {
    if (!command_line.parse({arguments.begin(), dashes})) return 0;
  } catch (const Failure& failure) {
    if (dashes != arguments.end()) throw;
    reject("{}\nthe program and its own options come after --, as in: clsel exec --split -- ./program", failure.what());
  }
  if (arguments.end() - dashes < 2) reject("a program is missing, as in: clsel exec -- clinfo -l");
  if (!split && (!settings.scheduler.empty() || settings.chunks > 0 || settings.isolate ||
                 settings.launch_timeout_seconds != 0 || !settings.summary.empty() || !settings.trace.empty()))
    reject("--scheduler, --chunks, --isolate, --launch-timeout, --summary and --trace need --split");
  check({.launch_timeout_seconds = settings.launch_timeout_seconds});
  if (each && split) reject("--each and --split exclude each other: the program divides its work, or clsel does");
  if (each) return run_on_each({dashes + 1, arguments.end()}, selection.options(), request);
  const std::optional<Launcher> launcher = split ? find_launcher() : std::nullopt;
  if (launcher && mpi_plugin(launcher).empty()) refuse_launcher(launcher);
  if (launcher && (request.count > 0 || request.shared || request.wait_seconds > 0))
    reject("under mpirun, --split takes no lease; leave --count, --shared and --wait out");
  if (launcher && launcher->rank > 0) {
    serve(connect({}));
    return 0;
  }
  const Arguments program(dashes + 1, arguments.end());
  request.command = program[0].substr(0, 200);
  const std::string icd = helper_path(split ? "clsel-virtual.so" : "clsel-leased.so");
  const SelectionOptions options = selection.options();
  settings.workload = workload_name(program);
  if (split) settle_split_flags(settings);
  if (launcher) {
    selection.pass_on(settings);
    return lead_ranks(program, settings, icd);
  }

  Leased leased = (split ? lease_selected : lease_devices)(list_local_devices(Asking::after_changes), options, request,
                                                           settings.workload);
  note_warnings(leased.warnings);
  const node::Lease& lease = leased.held.lease();
  Confinement confinement{lease.id, lease.shared};
  std::vector<DeviceFacts> devices;
  for (const Device& device : leased.devices) {
    confinement.devices.push_back({device.facts.id, device.facts.driver, device.facts.listed_id});
    devices.push_back(device.facts);
  }
  confine(confinement, icd, store::vendors_folder(icd));
  settings.devices = join(lease.devices, ",");
  // The user's choice stands for programs that link libclsel, to which an index would mean another device.
  if (!options.devices.empty() || options.rule == Rule::all) setenv("CLSEL_DEVICES", settings.devices.c_str(), 1);
  // Without a count or --split, a process that sees its whole allocation is meant to work on the first device.
  node::bind_near(std::span(devices).first(request.count > 0 || split ? devices.size() : 1));
  if (split) export_split_settings(settings);
  leased.held.keep();
  become(program);
}

}  // namespace clsel::command
