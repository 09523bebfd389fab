#pragma once

#include <filesystem>

#include "api/survey.hpp"
#include "store/json.hpp"

namespace clsel::command {

struct Report {
  Survey survey;
  SelectionOptions options;
  Selection selection;
  std::string job;          ///< The job whose times T and T' are, if they are not the probe's.
  std::string measured_at;  ///< Empty for a saved report that does not tell, like the next.
  std::string clsel_version;
};

/// The present in UTC, as in "2026-01-31T12:00:00Z".
std::string timestamp();

/// A figure that a report may hold.
struct FigureKind {
  std::string_view name;
  std::string_view label;
  std::string_view unit;
  std::string_view metric;  ///< Prometheus's name, in a base unit.
  double in_base_units;
  bool is_compared = true;  ///< A steady rate, of which more is better.
};

constexpr std::array<FigureKind, 10> figure_kinds{{
    {"fp32_gflops", "fp32", "GFLOP/s", "fp32_operations_per_second", 1e9},
    {"fp64_gflops", "fp64", "GFLOP/s", "fp64_operations_per_second", 1e9},
    {"int32_gops", "int32", "Gop/s", "int32_operations_per_second", 1e9},
    {"memory_gbs", "global memory", "GB/s", "global_memory_bytes_per_second", 1e9},
    {"local_memory_gbs", "local memory", "GB/s", "local_memory_bytes_per_second", 1e9},
    {"atomics_gops", "atomics", "Gop/s", "atomic_operations_per_second", 1e9},
    {"sgemm_gflops", "SGEMM", "GFLOP/s", "sgemm_operations_per_second", 1e9},
    {"launch_microseconds", "launch latency", "us", "launch_seconds", 1e-6, false},
    {"power_watts", "power", "W", "power_watts", 1, false},
    {"fp32_gflops_per_watt", "work per watt", "GFLOP/s/W", "fp32_operations_per_joule", 1e9, false},
}};

/// One of a device's speeds, by which it is compared with its twins or its past.
struct Speed {
  std::string_view name;  ///< Its JSON field.
  std::string_view label;
  double value = 0;
  double cost = 0;  ///< The value or its inverse, so that more is worse.
  std::string text;
};

/// Those that were measured.
std::vector<Speed> speeds_of(const Device& device);

/// Null when the device does not have it.
const Figure* find_figure(const Device& device, std::string_view name);
/// About three digits, without an exponent.
std::string format_number(double value);

/// The other CPU devices that may run on a CPU device's cores.
std::vector<std::string> core_sharers(const Survey& survey, std::size_t device);
/// What there is to say of each device beside its verdict.
std::vector<std::vector<std::string>> remarks(const Report& report);
/// A device that an administrator should look at.
struct Outlier {
  std::size_t device = 0;
  std::vector<std::string> findings;
};
/// The worst first.
std::vector<Outlier> outliers(const Report& report);
/// The sentences on the selection as a whole.
std::vector<std::string> conclusions(const Report& report);

// Text fits 100 columns.
std::string skipped_lines(const Survey& survey);
std::string devices_table(const Survey& survey);
std::string report_table(const Report& report);
/// The lines of one device that follow the table; empty if it has no figures.
std::string figures_text(const Survey& survey, std::size_t device);
constexpr std::string_view spread_legend =
    "Each figure is the best of its repeats. In brackets: how much worse the median was.";

std::string devices_json(const Survey& survey);
Json report_json(const Report& report);
/// Fills in all but the options and the selection.
void load_report(const std::filesystem::path& path, Report& report);

std::string report_html(const Report& report);

/// In Prometheus's text format.
std::string report_metrics(const Report& report);

}  // namespace clsel::command
