#include "command/commands.hpp"
#include "model/error.hpp"
#include "predict/uniform.hpp"
#include "store/json.hpp"

namespace clsel::command {

int plan(const Arguments& arguments, Cluster&) {
  common::CommandLine command_line("clsel plan --chunks G --transfer T --first T1 --next T2 --nodes N", "");
  UniformCosts costs;
  std::uint64_t nodes = 0;
  command_line.option("chunks", costs.chunks, "G", "");
  if (!command_line.parse(arguments)) return 0;
  return static_cast<int>(plan_uniform(costs, nodes).best_nodes);
}

}  // namespace clsel::command
