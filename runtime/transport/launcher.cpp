#include "transport/launcher.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "model/error.hpp"
#include "model/text.hpp"
#include "transport/helpers.hpp"

namespace clsel {
namespace {

constexpr const char* open_mpi_plugin = "clsel-mpi.so";
constexpr const char* mpich_plugin = "clsel-mpich.so";

std::optional<long> number_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? std::optional(std::strtol(value, nullptr, 10)) : std::nullopt;
}

bool is_loaded(const char* library) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  return handle != nullptr && dlclose(handle) == 0;
}

// The best first.
std::vector<const char*> fitting_plugins(const std::optional<Launcher>& launcher) {
  if (launcher && launcher->interface == Launcher::Interface::none) return {};
  if (is_loaded("libmpi.so.40")) return {open_mpi_plugin};
  if (is_loaded("libmpich.so.12") || is_loaded("libmpi.so.12")) return {mpich_plugin};
  if (launcher && launcher->interface == Launcher::Interface::pmi) return {mpich_plugin};
  // MPICH may have been built for PMIx.
  return {open_mpi_plugin, mpich_plugin};
}

}  // namespace

std::optional<Launcher> find_launcher() {
  using Interface = Launcher::Interface;
  const char* given = std::getenv("CLSEL_MPI");
  const std::string wish = lower(trim(given != nullptr ? given : ""));
  if (wish == "never") return std::nullopt;
  if (!wish.empty() && wish != "auto") reject("CLSEL_MPI is auto or never, not \"{}\"", given);

  // Within a Slurm job, mpirun starts its own daemons by srun, so its variables count first. A batch script has
  // SLURM_NTASKS, but is no step.
  Launcher launcher;
  std::optional<long> ranks = number_in("SLURM_STEP_NUM_TASKS");
  if (const auto size = number_in("OMPI_COMM_WORLD_SIZE")) {
    launcher = {Interface::pmix, number_in("OMPI_COMM_WORLD_RANK").value_or(0)};
    ranks = size;
  } else if (const auto pmix_rank = number_in("PMIX_RANK")) {
    launcher = {Interface::pmix, *pmix_rank};
  } else if (const auto pmi_rank = number_in("PMI_RANK") ? number_in("PMI_RANK") : number_in("PMI_ID")) {
    launcher = {Interface::pmi, *pmi_rank};
    ranks = number_in("PMI_SIZE");
  } else {
    launcher.rank = number_in("SLURM_PROCID").value_or(0);
    ranks = ranks.value_or(1);
  }
  launcher.least_ranks = ranks.value_or(std::max(launcher.rank + 1, number_in("MPI_LOCALNRANKS").value_or(1)));
  return ranks && *ranks <= 1 ? std::nullopt : std::optional(launcher);
}

std::string mpi_plugin(const std::optional<Launcher>& launcher) {
  for (const char* name : fitting_plugins(launcher)) {
    if (std::string path = find_helper(name); !path.empty()) return path;
  }
  return {};
}

void refuse_launcher(const std::optional<Launcher>& launcher) {
  const std::vector<const char*> plugins = fitting_plugins(launcher);
  const std::string cause =
      plugins.empty()
          ? "srun has started several tasks without MPI; give it --mpi=pmix (Open MPI) or --mpi=pmi2 (MPICH)"
          : fmt::format("lib/clsel has no {0}, the plug-in for {1}; build clsel where {1} is installed", plugins[0],
                        plugins[0] == mpich_plugin ? "MPICH" : "Open MPI");
  fail(plugins.empty() ? Fault::bad_input : Fault::failed,
       "the ranks cannot work together: {}. To let each run the whole job by itself, set CLSEL_MPI=never", cause);
}

}  // namespace clsel
