#pragma once

// What started this process, as its environment tells. MPI need not have started.

#include <optional>
#include <string>

namespace clsel {

struct Launcher {
  /// How its ranks find each other. Plain srun offers no way.
  enum class Interface { pmix, pmi, none };
  Interface interface = Interface::none;
  long rank = 0;
  long least_ranks = 1;  ///< Not every launcher tells the number.
};

/// Nothing for a process that is alone, or when CLSEL_MPI is "never".
std::optional<Launcher> find_launcher();

/// The path of the plug-in for the MPI that the program has loaded, else for the launcher. Empty if there is none.
std::string mpi_plugin(const std::optional<Launcher>& launcher);

/// Says why the ranks cannot work together, and what to do.
[[noreturn]] void refuse_launcher(const std::optional<Launcher>& launcher);

}  // namespace clsel
