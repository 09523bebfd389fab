#include <clsel/clsel.hpp>

#include "command/commands.hpp"
#include "executor/crash_notice.hpp"
#include "executor/worker.hpp"
#include "model/error.hpp"
#include "model/text.hpp"
#include "model/version.hpp"
#include "transport/launcher.hpp"

namespace clsel::command {
namespace {

constexpr std::string_view help = R"(Usage: clsel COMMAND [options]

Chooses OpenCL devices by measurement, and spreads kernels over them and over MPI ranks.

  devices   list the devices, and the drivers that were skipped
  probe     measure the devices and say which are worth using
  run       run a job on the selected devices
  plan      predict the time of a job against the number of nodes
  tune      find fast parameters for matrix products
  worker    serve the program on rank 0: mpirun -np 1 PROGRAM : -np N clsel worker

  exec      run an unmodified OpenCL program on leased devices, or with --split over all
  lease     list leases, or acquire and release a batch job's
  health    test devices, and quarantine those that fail
  scrub     overwrite the devices' free memory

`clsel COMMAND --help` lists a command's options. Under mpirun, the first six cover all ranks.
)";

int worker(const Arguments& arguments, Cluster&) {
  common::CommandLine command_line("mpirun -np 1 PROGRAM : -np N clsel worker",
                                   "Drives this rank's devices for the program on rank 0, until that is done.");
  if (!command_line.parse(arguments)) return 0;
  reject("a worker needs a head on rank 0, as in: mpirun -np 1 PROGRAM : -np 3 clsel worker");
}

int dispatch(const Arguments& arguments) {
  for (const auto& [known, command] :
       {std::pair{"exec", &exec}, {"lease", &lease}, {"health", &health}, {"scrub", &scrub}}) {
    if (!arguments.empty() && arguments.front() == known) return command({arguments.begin() + 1, arguments.end()});
  }
  exit_after_crash_with(static_cast<int>(Fault::failed));
  // What only looks at devices may do so on each rank, if the ranks cannot meet.
  const bool needs_ranks = !arguments.empty() && (arguments.front() == "run" || arguments.front() == "worker");
  const std::optional<Launcher> launcher = find_launcher();
  // Only the head reads its arguments and files, so that an error is reported once.
  std::unique_ptr<Fabric> fabric = launcher && (needs_ranks || !mpi_plugin(launcher).empty()) ? connect({}) : nullptr;
  if (fabric && fabric->rank() != 0) {
    serve(std::move(fabric));
    return 0;
  }
  Cluster cluster(std::move(fabric));
  if (arguments.empty()) reject("a command is missing\n{}", trim(help));
  const std::string& name = arguments.front();
  if (name == "--help" || name == "-h" || name == "help" || name == "--version") {
    fmt::print("{}", name == "--version" ? fmt::format("clsel {}\n", version()) : help);
    return 0;
  }
  for (const auto& [known, command] : {std::pair{"devices", &devices},
                                       {"probe", &probe},
                                       {"run", &run},
                                       {"plan", &plan},
                                       {"tune", &tune},
                                       {"worker", &worker}}) {
    if (name == known) return command({arguments.begin() + 1, arguments.end()}, cluster);
  }
  reject("unknown command \"{}\"; `clsel --help` lists them", name);
}

}  // namespace
}  // namespace clsel::command

int main(int argc, char** argv) {
  const int code = common::guard_main("clsel", [&] {
    try {
      return clsel::command::dispatch({argv + 1, argv + argc});
    } catch (const clsel::Error& error) {
      throw clsel::Failure(static_cast<clsel_status>(error.fault()), error.what());
    }
  });
  if (clsel::any_worker_stuck()) std::_Exit(code);
  return code;
}
