#include <future>

#include "api/local_node.hpp"
#include "command/commands.hpp"

namespace clsel::command {
namespace {

// A tuning serves all devices of a model on its host.
std::map<std::string, std::vector<DeviceFacts>> models_by_host(const std::vector<Device>& devices) {
  std::map<std::string, std::vector<DeviceFacts>> models;
  for (const Device& device : devices) {
    std::vector<DeviceFacts>& known = models[device.facts.host];
    if (std::ranges::none_of(known,
                             [&](const DeviceFacts& other) { return full_name(other) == full_name(device.facts); }))
      known.push_back(device.facts);
  }
  return models;
}

// Returns whether it worked.
bool tune_device(Cluster& cluster, const Tune& request) {
  const std::string subject =
      fmt::format("{} on {} of {}", request.fp64 ? "DGEMM" : "SGEMM", describe(request.device), request.device.host);
  note(fmt::format("tuning {}, for up to {:g} s", subject, request.seconds));
  const Tuned tuned = request.device.rank == 0 ? tune_local_device(request)
                                               : std::get<Tuned>(cluster.ask(request.device.rank, request).get());
  if (!tuned.error.empty()) {
    note(fmt::format("cannot tune {}: {}", subject, tuned.error));
    return false;
  }
  fmt::print("{}: {:.1f} GFLOP/s, where CLBlast's own parameters give {:.1f}\n", subject, tuned.tuning.gflops,
             tuned.tuning.untuned_gflops);
  std::fflush(stdout);
  return true;
}

}  // namespace

int tune(const Arguments& arguments, Cluster& cluster) {
  common::CommandLine command_line(
      "clsel tune [options]",
      "Finds fast parameters for CLBlast's matrix product on each model of device, and stores them.");
  double seconds = 120;
  std::string type;
  command_line.option("seconds", seconds, "SECONDS", "for each model and type (120)");
  command_line.option("type", type, "NAME", "only float32 or only float64");
  const SelectionFlags selection(command_line);
  if (!command_line.parse(arguments)) return 0;
  if (!type.empty() && type != "float32" && type != "float64") reject("--type is float32 or float64, not \"{}\"", type);
  SelectionOptions options = selection.options();
  options.requirements.fp64 = options.requirements.fp64 || type == "float64";
  // Tuning may change which devices are worth using.
  options.rule = Rule::all;
  Survey survey = discover(cluster);
  measure(cluster, survey, options, Measuring::when_needed);

  std::atomic<bool> all_tuned = true;
  const auto tune_host = [&](const std::vector<DeviceFacts>& models) {
    for (const DeviceFacts& device : models) {
      for (const bool fp64 : {false, true}) {
        const bool wanted = type != (fp64 ? "float32" : "float64") && (device.fp64 || !fp64);
        if (wanted && !tune_device(cluster, {device, fp64, seconds})) all_tuned = false;
      }
    }
  };
  std::vector<std::future<void>> hosts;
  for (const auto& [host, models] : models_by_host(choose(survey, options).devices))
    hosts.push_back(std::async(std::launch::async, tune_host, models));
  for (auto& host : hosts) host.get();
  return all_tuned ? 0 : static_cast<int>(Fault::failed);
}

}  // namespace clsel::command
