#pragma once

#include <string>
#include <vector>

#include "model/summary.hpp"

namespace clsel {

/// The document behind `--summary`. An empty `error` means that the run succeeded.
std::string summary_json(const Summary& summary, const std::vector<std::string>& warnings, const std::string& error);

/// A line for the run, one for each device, and one for each kernel that was not split.
std::string summary_text(const Summary& summary, const std::vector<std::string>& warnings);

/// Empty unless a full check has seen launches.
std::string check_text(const CheckSummary& check);

}  // namespace clsel
