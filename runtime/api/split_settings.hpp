#pragma once

#include <string>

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
  std::string workload;
  /// Under mpirun: the process that removes this file gets the other ranks.
  std::string token;
  CLSEL_FIELDS(devices, rule, require, k1, k2, c, expected_seconds, scheduler, chunks, isolate, launch_timeout_seconds,
               summary, workload, token)

  SelectionOptions selection() const {
    return {k1, k2, c, parse_rule(rule), parse_requirements(require), devices, expected_seconds};
  }
};

void export_split_settings(const SplitSettings& settings);
/// The defaults, if there are none.
SplitSettings find_split_settings();

}  // namespace clsel
