#pragma once

#include <string>

#include "model/error.hpp"
#include "model/fields.hpp"
#include "select/select.hpp"

namespace clsel {

/// What `clsel exec --split` tells the virtual device in its program. It travels in the environment.
struct SplitSettings {
  std::string devices;
  std::string rule = "iscalc";
  std::string require;
  double k1 = 100;
  double k2 = 2;
  double c = 0.8;
  double expected_seconds = 0;
  std::string scheduler = "adaptive";
  std::uint64_t chunks = 0;
  bool isolate = false;
  double launch_timeout_seconds = 0;
  std::string summary;
  std::string trace;
  std::string workload;
  /// Under mpirun, two pipes of the command. The process that reads the first one's byte gets the other ranks, and the
  /// second takes the exit code if it finds no device.
  std::string token;
  std::string fault_pipe;
  CLSEL_FIELDS(devices, rule, require, k1, k2, c, expected_seconds, scheduler, chunks, isolate, launch_timeout_seconds,
               summary, trace, workload, token, fault_pipe)

  SelectionOptions selection() const {
    return {k1, k2, c, parse_rule(rule), parse_requirements(require), devices, expected_seconds};
  }
};

void export_split_settings(const SplitSettings& settings);
/// The defaults, if there are none.
SplitSettings find_split_settings();

/// Whether this process is the first to ask for the other ranks.
bool take_token(const SplitSettings& settings);
void tell_fault(const SplitSettings& settings, Fault fault);

}  // namespace clsel
