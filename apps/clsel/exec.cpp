#include <unistd.h>

#include <csignal>
#include <cstring>

#include "api/leasing.hpp"
#include "api/local_node.hpp"
#include "command/commands.hpp"
#include "node/affinity.hpp"
#include "opencl/confinement.hpp"
#include "transport/helpers.hpp"

namespace clsel::command {
namespace {

// The program takes this process's place, so signals and the exit code need no passing on.
[[noreturn]] void become(Arguments program) {
  std::vector<char*> words;
  for (std::string& word : program) words.push_back(word.data());
  words.push_back(nullptr);
  std::fflush(nullptr);
  std::signal(SIGXFSZ, SIG_DFL);
  execvp(words[0], words.data());
  reject("cannot run {}: {}", program[0], std::strerror(errno));
}

}  // namespace

int exec(const Arguments& arguments) {
  common::CommandLine command_line("clsel exec [options] -- PROGRAM [ARGUMENT...]",
                                   "Runs an OpenCL program that sees only the devices leased to it, best first.");
  node::LeaseRequest request;
  add_lease_flags(command_line, request);
  const SelectionFlags selection(command_line);
  const auto dashes = std::ranges::find(arguments, "--");
  if (!command_line.parse({arguments.begin(), dashes})) return 0;
  if (arguments.end() - dashes < 2) reject("a program is missing, as in: clsel exec -- clinfo -l");
  const Arguments program(dashes + 1, arguments.end());
  request.command = program[0].substr(0, 200);

  const std::string icd = helper_path("clsel-leased.so");
  const SelectionOptions options = selection.options();
  Leased leased = lease_devices(list_local_devices(true), options, request);
  for (const std::string& warning : leased.warnings) note("warning: " + warning);
  const node::Lease& lease = leased.held.lease();
  Confinement confinement{lease.id, lease.shared};
  std::vector<DeviceFacts> devices;
  for (const Device& device : leased.devices) {
    confinement.devices.push_back({device.facts.id, device.facts.driver});
    devices.push_back(device.facts);
  }
  confine(confinement, icd);
  // The user's choice stands for programs that link libclsel, to which an index would mean another device.
  if (!options.devices.empty() || options.rule == Rule::all)
    setenv("CLSEL_DEVICES", join(lease.devices, ",").c_str(), 1);
  // A process that sees its whole allocation is meant to work on the first device.
  node::bind_near(std::span(devices).first(request.count > 0 ? devices.size() : 1));
  leased.held.keep();
  become(program);
}

}  // namespace clsel::command
