#include <numeric>

#include "command/commands.hpp"
#include "command/inferred_text.hpp"
#include "command/job.hpp"
#include "command/job_plan.hpp"
#include "command/report.hpp"
#include "schedule/closed_form.hpp"
#include "store/json.hpp"

namespace clsel::command {
namespace {

constexpr std::uint64_t most_nodes = 4096;
constexpr std::uint64_t most_chunks = 10000000;
constexpr double most_simulated_chunks = 4e8;
constexpr double usual_link_gbit = 1;
constexpr double usual_latency_seconds = 200e-6;
constexpr std::array<std::string_view, 3> bottleneck_names{"compute", "link", "start"};

struct PlanFlags {
  std::string job;
  std::string from;
  UniformCosts costs{0, -1, -1, -1};
  std::uint64_t nodes = 0;
  double link_gbit = -1;
  bool json = false;
};

std::string counts_line(const std::vector<double>& makespans, std::uint64_t best, std::uint64_t greedy) {
  return fmt::format("best: {} of {} nodes; greedy starts {} and takes {:.1f}% longer\n", best, makespans.size(),
                     greedy, std::max(0.0, 100 * (makespans[greedy - 1] / makespans[best - 1] - 1)));
}

void plan_by_costs(const PlanFlags& flags) {
  const UniformCosts& costs = flags.costs;
  for (const auto& [name, missing] : {std::pair{"chunks", costs.chunks == 0},
                                      {"transfer", costs.transfer_seconds < 0},
                                      {"first", costs.first_seconds < 0},
                                      {"next", costs.next_seconds < 0},
                                      {"nodes", flags.nodes == 0}}) {
    if (missing)
      reject("--{} is missing; give a JOB, or all of --chunks, --transfer, --first, --next and --nodes", name);
  }
  if (!flags.from.empty() || flags.link_gbit >= 0) reject("--from and --link-gbit need a JOB");
  if (costs.first_seconds == 0 || costs.next_seconds == 0) reject("--first and --next must be above 0");
  if (std::max({costs.transfer_seconds, costs.first_seconds, costs.next_seconds}) > 1e15)
    reject("a time is above 1e15 seconds");
  const std::uint64_t started = costs.chunks > most_chunks ? 0 : simulate_uniform(costs, flags.nodes).nodes_started;
  if (started == 0 || static_cast<double>(costs.chunks * started) > most_simulated_chunks) {
    reject("--chunks may be at most {}, and chunks times the nodes started at most {:g}", most_chunks,
           most_simulated_chunks);
  }

  const UniformPlan plan = plan_uniform(costs, flags.nodes);
  Json closed_forms = Json::array();
  std::string table = fmt::format("{:>5} {:>12} {:>12}\n", "nodes", "makespan", "closed form");
  for (std::uint64_t n = 1; n <= flags.nodes; ++n) {
    const bool exact = costs.transfer_seconds > 0 && closed_form_is_exact(costs, n);
    closed_forms.push_back(exact ? Json(closed_form_seconds(costs, n)) : Json(nullptr));
    table += fmt::format("{:>5} {:>12.5g} {:>12}\n", n, plan.makespans[n - 1],
                         exact ? fmt::format("{:.5g}", closed_form_seconds(costs, n)) : "-");
  }
  const Json json{{"format", json_format},
                  {"makespans", plan.makespans},
                  {"best_nodes", plan.best_nodes},
                  {"greedy_nodes", plan.greedy_nodes},
                  {"closed_form", closed_forms}};
  fmt::print("{}",
             flags.json ? to_text(json) : table + counts_line(plan.makespans, plan.best_nodes, plan.greedy_nodes));
}

// Builds the kernels, which also checks the launches, settles their local sizes and infers their footprints as
// for a split.
void prepare_launches(Workload& workload, Cluster& cluster, const Device& device) {
  Session session(cluster, {device},
                  {.chunks = 2,
                   .learns = false,
                   .inferring = Inferring::always,
                   .checking = std::min(checking_from_environment(), Checking::quick)});
  const BoundWorkload bound = bind(workload, session);
  for (std::size_t i = 0; i < bound.launches.size(); ++i) {
    Launch prepared = session.prepare(bound.launches[i]);
    const auto unbind = [&](BufferRef& buffer) {
      buffer.id = BufferId(std::ranges::find(bound.buffers, buffer.id, &BufferRef::id) - bound.buffers.begin());
    };
    for (Argument& argument : prepared.arguments) {
      auto* buffer = std::get_if<BufferArgument>(&argument);
      if (buffer != nullptr) unbind(buffer->buffer);
      if (buffer != nullptr && buffer->rows.given()) unbind(buffer->rows.buffer);
    }
    for (BufferArgument& piece : prepared.pieces) unbind(piece.buffer);
    prepared.kernel = workload.launches[i].kernel;
    workload.launches[i] = std::move(prepared);
  }
}

// A report of a few fields says nothing of limits or ranks. Its devices then take the limits of the local one, and
// all but the first count as other hosts'.
Device completed(Device saved, const Device& local, bool is_first) {
  if (saved.facts.memory_bytes == 0) saved.facts.memory_bytes = local.facts.memory_bytes;
  if (saved.facts.max_allocation_bytes == 0) saved.facts.max_allocation_bytes = saved.facts.memory_bytes;
  if (saved.facts.max_group_size != 0) return saved;
  saved.facts.max_group_size = local.facts.max_group_size;
  saved.facts.max_local = local.facts.max_local;
  if (!is_first && saved.facts.rank == 0) saved.facts.rank = 1;
  return saved;
}

std::vector<PlanNode> find_nodes(const PlanFlags& flags, const SelectionOptions& options, Workload& workload,
                                 Cluster& cluster) {
  Report report;
  if (!flags.from.empty()) load_report(flags.from, report);
  const SelectionOptions live_options = flags.from.empty() ? options : SelectionOptions{};
  Survey live = discover(cluster);
  measure(cluster, live, live_options, flags.from.empty() ? Measuring::when_needed : Measuring::unless_stored);
  add_stored_rates(live, workload_name(workload));
  const Choice available = choose_available(cluster, live, live_options);
  const std::vector<Device>& devices = available.devices;
  const Choice planned = flags.from.empty() ? available : choose(report.survey, options);
  note_warnings(planned.warnings);

  const Workload given = workload;
  prepare_launches(workload, cluster, devices[0]);
  std::vector<PlanNode> nodes;
  if (flags.from.empty()) {
    // Twins need not all be timed.
    std::map<std::string, std::vector<double>> timed;
    for (const Device& device : devices) {
      auto& seconds = timed[fmt::format("{} {} {}", full_name(device.facts), device.facts.compute_units,
                                        device.facts.cores.size())];
      if (seconds.empty()) seconds = time_workload(cluster, device, given, 1);
      nodes.push_back({device, seconds});
    }
    return nodes;
  }
  // The job is timed here, and scaled by T, unless the report's T is the job's own time.
  const std::vector<double> here = time_workload(cluster, devices[0], given, 1);
  const double t_here =
      report.job.empty() ? devices[0].profile.t_kernel : std::accumulate(here.begin(), here.end(), 0.0);
  for (const Device& saved : planned.devices) {
    if (!saved.profile.measured() || t_here == 0) reject("{} has no times for {}", flags.from, describe(saved.facts));
    nodes.push_back({completed(saved, devices[0], nodes.empty()), here});
    for (double& seconds : nodes.back().launch_seconds) seconds *= saved.profile.t_kernel / t_here;
  }
  return nodes;
}

// Further nodes are copies of the known ones in turn, each on a host of its own.
void apply_what_if(const PlanFlags& flags, std::vector<PlanNode>& nodes) {
  const std::size_t known = nodes.size();
  LinkProfile network{usual_latency_seconds, usual_link_gbit * 125e6};
  for (const PlanNode& node : nodes) {
    if (node.device.link.bytes_per_second > 0 && !node.device.link.same_host) network = node.device.link;
  }
  for (std::size_t i = known; i < flags.nodes; ++i) {
    PlanNode copy = nodes[i % known];
    copy.device.facts.id += fmt::format("+{}", i / known);
    copy.device.facts.host = copy.device.facts.id;
    copy.device.facts.rank = static_cast<std::int32_t>(i);
    copy.device.link = network;
    nodes.push_back(std::move(copy));
  }
  if (flags.nodes != 0) nodes.resize(flags.nodes);
  for (PlanNode& node : nodes) {
    if (node.device.facts.rank == 0) continue;
    if (node.device.link.bytes_per_second == 0) node.device.link = network;
    if (flags.link_gbit > 0) node.device.link = {node.device.link.latency_seconds, flags.link_gbit * 125e6};
  }
}

void plan_by_job(const PlanFlags& flags, const SelectionOptions& options, Cluster& cluster) {
  const UniformCosts& costs = flags.costs;
  if (costs.chunks != 0 || std::max({costs.transfer_seconds, costs.first_seconds, costs.next_seconds}) >= 0) {
    reject("--chunks, --transfer, --first and --next describe a run without a JOB; give one or the other");
  }
  if (flags.link_gbit == 0) reject("--link-gbit must be above 0");
  Job job = load_job(flags.job);
  std::vector<PlanNode> nodes = find_nodes(flags, options, job.workload, cluster);
  apply_what_if(flags, nodes);
  const JobPlan plan = plan_job(job.workload, job.repeat, nodes);

  const auto bottleneck = [&](std::size_t i) {
    return bottleneck_names.at(static_cast<std::size_t>(plan.bottlenecks[i]));
  };
  // What keeps the next node from helping, or else what limits the last.
  const std::string_view limit = plan.notes.size() == job.workload.launches.size()
                                     ? "whole launch"
                                     : bottleneck(std::min(plan.best_nodes, nodes.size() - 1));
  std::string table =
      fmt::format("{:>5} {:>10} {:>9}  {:<10}  {}\n", "nodes", "predicted", "speed-up", "bound by", "adding");
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    table += fmt::format("{:>5} {:>10} {:>9.2f}  {:<10}  {}\n", i + 1, format_seconds(plan.makespans[i]),
                         plan.makespans[0] / plan.makespans[i], bottleneck(i), plan.nodes[i]);
  }
  table += counts_line(plan.makespans, plan.best_nodes, plan.greedy_nodes) + fmt::format("bottleneck: {}\n", limit);
  const std::vector<std::string> inferred = describe_inferences(job);
  table += join(inferred, "\n") + (inferred.empty() ? "" : "\n");
  for (const std::string& line : plan.notes) table += line + "\n";
  const Json json{{"format", json_format},         {"makespans", plan.makespans},
                  {"best_nodes", plan.best_nodes}, {"greedy_nodes", plan.greedy_nodes},
                  {"bottleneck", limit},           {"nodes", plan.nodes},
                  {"notes", plan.notes},           {"inferred", inferred}};
  fmt::print("{}", flags.json ? to_text(json) : table);
}

}  // namespace

int plan(const Arguments& arguments, Cluster& cluster) {
  common::CommandLine command_line(
      "clsel plan JOB [options]\n   or: clsel plan --chunks G --transfer T --first T1 --next T2 --nodes N [--json]",
      "Predicts the run time against the number of nodes, for a job or for equal chunks on equal nodes.");
  PlanFlags flags;
  command_line.operand("JOB", flags.job, false);
  command_line.flag("json", flags.json, "print JSON");
  command_line.option("nodes", flags.nodes, "N",
                      "plan for 1 to N nodes; for a job, further ones are copies of the known ones");
  command_line.option("from", flags.from, "REPORT.json", "take the devices from a saved report");
  command_line.option("link-gbit", flags.link_gbit, "X", "assume links of X Gbit/s to the other nodes");
  command_line.option("chunks", flags.costs.chunks, "G", "the number of chunks");
  command_line.option("transfer", flags.costs.transfer_seconds, "T", "the transfer that starts a node");
  command_line.option("first", flags.costs.first_seconds, "T1", "a node's first chunk");
  command_line.option("next", flags.costs.next_seconds, "T2", "each later chunk");
  const SelectionFlags selection(command_line);
  if (!command_line.parse(arguments)) return 0;
  if (flags.nodes > most_nodes) reject("--nodes may be at most {}", most_nodes);
  flags.job.empty() ? plan_by_costs(flags) : plan_by_job(flags, selection.options(), cluster);
  return 0;
}

}  // namespace clsel::command
