#include "command/exec_each.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <map>

#include "command/exec_ranks.hpp"
#include "node/affinity.hpp"

namespace clsel::command {
namespace {

// The launcher's own variables would make a copy that links libclsel take itself for a rank.
Arguments environment_of(const Copies::Copy& copy, std::uint64_t count) {
  Arguments entries{fmt::format("CLSEL_INDEX={}", copy.index), fmt::format("CLSEL_COUNT={}", count)};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto starts = [text = std::string_view(*entry)](const char* prefix) { return text.starts_with(prefix); };
    if (std::ranges::none_of(std::array{"CLSEL_INDEX=", "CLSEL_COUNT=", "OMPI_COMM_WORLD_", "PMIX_", "PMI_",
                                        "MPI_LOCAL", "SLURM_STEP_NUM_TASKS="},
                             starts))
      entries.emplace_back(*entry);
  }
  return entries;
}

// A copy is a plain `clsel exec` of its device, so it takes and holds its own lease. It ends with this process.
pid_t start(Arguments command, Arguments environment, const std::vector<std::int32_t>& cores) {
  const std::vector<char*> words = words_of(command);
  const std::vector<char*> entries = words_of(environment);
  const pid_t child = fork();
  if (child < 0) fail(Fault::failed, "cannot start a copy: {}", std::strerror(errno));
  if (child > 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  node::bind_to(cores);
  execve("/proc/self/exe", words.data(), entries.data());
  _exit(1);
}

Copies run_here(Copies own, const Arguments& program, const node::LeaseRequest& request) {
  std::vector<DeviceFacts> devices;
  for (const Copies::Copy& copy : own.copies) devices.push_back(copy.device);
  const std::vector<std::vector<std::int32_t>> cores = node::divide_cores(devices);
  // While it is ignored, exit codes are thrown away.
  std::signal(SIGCHLD, SIG_DFL);
  std::vector<pid_t> children;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    Arguments command{"clsel",     "exec",
                      "--devices", std::string(hardware_id(devices[i].id)),
                      "--wait",    fmt::format("{}", request.wait_seconds)};
    if (request.shared || own.copies[i].shared) command.emplace_back("--shared");
    command.emplace_back("--");
    command.insert(command.end(), program.begin(), program.end());
    children.push_back(start(std::move(command), environment_of(own.copies[i], own.count), cores[i]));
  }
  for (std::size_t i = 0; i < children.size(); ++i) own.copies[i].exit_code = exit_code_of(children[i]);
  return own;
}

std::vector<Device> select_devices(Cluster& cluster, SelectionOptions options, const node::LeaseRequest& request) {
  Survey survey = discover(cluster);
  options.leased_too = request.shared || request.wait_seconds > 0;
  measure(cluster, survey, options, Measuring::when_needed);
  const std::size_t count = request.count > 0 ? request.count : SIZE_MAX;
  Choice choice = choose_available(cluster, survey, options, count, Opening::always);
  // The count outranks the rule.
  options.rule = Rule::all;
  if (choice.devices.size() < request.count)
    choice = choose_available(cluster, survey, options, count, Opening::always);
  note_warnings(choice.warnings);
  if (choice.devices.size() < request.count)
    fail(any_unavailable(survey) ? Fault::busy : Fault::no_device, "{} devices were asked for, but only {} can be used",
         request.count, choice.devices.size());
  return choice.devices;
}

}  // namespace

int run_on_each(const Arguments& program, SelectionOptions options, const node::LeaseRequest& request) {
  const auto run = [&](Copies own) { return run_here(std::move(own), program, request); };
  std::unique_ptr<Fabric> fabric = connect({});
  if (fabric && fabric->rank() != 0) {
    serve(std::move(fabric), run);
    return 0;
  }
  Cluster cluster(std::move(fabric));
  const std::vector<Device> devices = select_devices(cluster, std::move(options), request);
  std::map<int, Copies> by_rank;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const DeviceFacts& device = devices[i].facts;
    const auto is_twin = [&](const Device& other) { return hardware_id(other.facts.id) == hardware_id(device.id); };
    by_rank[device.rank].copies.push_back({device, i, std::ranges::count_if(devices, is_twin) > 1});
    by_rank[device.rank].count = devices.size();
  }
  std::vector<std::future<Message>> answers;
  for (const auto& [rank, copies] : by_rank) {
    if (rank != 0) answers.push_back(cluster.ask(rank, copies));
  }
  std::vector<Copies::Copy> ended = run(by_rank[0]).copies;
  for (std::future<Message>& answer : answers)
    std::ranges::copy(std::get<Copies>(answer.get()).copies, std::back_inserter(ended));
  std::ranges::sort(ended, {}, &Copies::Copy::index);
  const auto failed = std::ranges::find_if(ended, [](const Copies::Copy& copy) { return copy.exit_code != 0; });
  if (failed == ended.end()) return 0;
  note(fmt::format("copy {} on {} has ended with code {}", failed->index, describe(failed->device), failed->exit_code));
  return failed->exit_code;
}

}  // namespace clsel::command
