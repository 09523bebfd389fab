#include "transport/fabric.hpp"

#include <dlfcn.h>

#include "model/error.hpp"
#include "transport/launcher.hpp"

namespace clsel {

std::unique_ptr<Fabric> connect(const FabricOptions& options) {
  using Use = FabricOptions::Use;
  if (options.use == Use::never) return nullptr;
  const std::optional<Launcher> launcher = find_launcher();
  if (options.use == Use::under_launcher && !options.communicator && !launcher) return nullptr;
  // A program that has started MPI may have ways of its own to find its ranks.
  const bool told_nothing = launcher && launcher->interface == Launcher::Interface::none;
  const std::string path = mpi_plugin(told_nothing && options.communicator ? std::nullopt : launcher);
  if (path.empty()) refuse_launcher(launcher);
  // Open MPI's own plug-ins need its symbols to be global.
  void* plugin = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* entry = plugin != nullptr ? dlsym(plugin, "clsel_open_fabric") : nullptr;
  if (entry == nullptr) fail(Fault::failed, "cannot load the MPI plug-in: {}", dlerror());
  std::string error;
  std::unique_ptr<Fabric> fabric(reinterpret_cast<OpenFabric>(entry)(options, error));
  if (!fabric) throw Error(Fault::bad_input, error);
  // An MPI that does not understand its launcher takes each process for the only one.
  if (launcher && !options.communicator && fabric->size() < launcher->least_ranks) {
    reject(
        "{} or more ranks were started, but the MPI library of {} finds only {}; use that library's own launcher. To "
        "let each run the whole job by itself, set CLSEL_MPI=never",
        launcher->least_ranks, path, fabric->size());
  }
  return fabric;
}

}  // namespace clsel
