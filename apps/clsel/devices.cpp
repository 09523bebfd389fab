#include "command/commands.hpp"
#include "command/report.hpp"
#include "model/error.hpp"

namespace clsel::command {

int devices(const Arguments& arguments, Cluster& cluster) {
  common::CommandLine command_line("clsel devices [--json]",
                                   "Lists the OpenCL devices, and the drivers that were skipped.");
  bool json = false;
  command_line.flag("json", json, "print JSON");
  if (!command_line.parse(arguments)) return 0;

  const Survey survey = discover(cluster);
  fmt::print("{}", json ? devices_json(survey) : devices_table(survey));
  if (survey.devices.empty()) choose(survey, {});
  return 0;
}

}  // namespace clsel::command
