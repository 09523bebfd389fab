#pragma once

#include <filesystem>

#include "api/survey.hpp"

namespace clsel::command {

struct Report {
  Survey survey;
  SelectionOptions options;
  Selection selection;
  std::string job;  ///< The job whose times T and T' are, if they are not the probe's.
};

/// A figure that a report may hold.
struct FigureKind {
  std::string_view name;
  std::string_view label;
  std::string_view unit;
};

constexpr std::array<FigureKind, 10> figure_kinds{{{"fp32_gflops", "fp32", "GFLOP/s"},
                                                   {"fp64_gflops", "fp64", "GFLOP/s"},
                                                   {"int32_gops", "int32", "Gop/s"},
                                                   {"memory_gbs", "global memory", "GB/s"},
                                                   {"local_memory_gbs", "local memory", "GB/s"},
                                                   {"atomics_gops", "atomics", "Gop/s"},
                                                   {"sgemm_gflops", "SGEMM", "GFLOP/s"},
                                                   {"launch_microseconds", "launch latency", "us"},
                                                   {"power_watts", "power", "W"},
                                                   {"fp32_gflops_per_watt", "work per watt", "GFLOP/s/W"}}};

/// Null when the device does not have it.
const Figure* find_figure(const Device& device, std::string_view name);
/// About three digits, without an exponent.
std::string format_number(double value);

/// The other CPU devices that may run on a CPU device's cores.
std::vector<std::string> core_sharers(const Survey& survey, std::size_t device);
/// What there is to say of each device beside its verdict.
std::vector<std::vector<std::string>> remarks(const Report& report);
/// The sentences on the selection as a whole.
std::vector<std::string> conclusions(const Report& report);

// Text fits 100 columns.
std::string devices_table(const Survey& survey);
std::string report_table(const Report& report);

std::string devices_json(const Survey& survey);
std::string report_json(const Report& report);
/// Fills in `survey` and `job`.
void load_report(const std::filesystem::path& path, Report& report);

std::string report_html(const Report& report);

}  // namespace clsel::command
