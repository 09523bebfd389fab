#include "transport/fabric.hpp"

#include <dlfcn.h>

#include <cstdlib>

#include "model/error.hpp"
#include "transport/helpers.hpp"

namespace clsel {
namespace {

std::optional<long> number_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? std::optional(std::strtol(value, nullptr, 10)) : std::nullopt;
}

// mpirun gives the number of ranks; Slurm's PMIx gives only a rank.
bool under_launcher() {
  const auto size = number_in("OMPI_COMM_WORLD_SIZE");
  return size ? *size > 1 : number_in("PMIX_RANK").has_value();
}

}  // namespace

std::optional<long> launcher_rank() {
  if (!under_launcher()) return std::nullopt;
  return number_in("OMPI_COMM_WORLD_RANK").value_or(number_in("PMIX_RANK").value_or(0));
}

std::unique_ptr<Fabric> connect(const FabricOptions& options) {
  using Use = FabricOptions::Use;
  if (options.use == Use::never || (options.use == Use::under_launcher && !options.communicator && !under_launcher())) {
    return nullptr;
  }
  // Open MPI's own plug-ins need its symbols to be global.
  void* plugin = dlopen(helper_path("clsel-mpi.so").c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* entry = plugin != nullptr ? dlsym(plugin, "clsel_open_fabric") : nullptr;
  if (entry == nullptr) fail(Fault::failed, "cannot load the MPI plug-in: {}", dlerror());
  std::string error;
  std::unique_ptr<Fabric> fabric(reinterpret_cast<OpenFabric>(entry)(options, error));
  if (!fabric) throw Error(Fault::bad_input, error);
  return fabric;
}

}  // namespace clsel
