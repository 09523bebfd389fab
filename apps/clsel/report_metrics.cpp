#include <ctime>
#include <optional>

#include "command/report.hpp"

namespace clsel::command {
namespace {

// Without control characters, JSON's escapes are just those of Prometheus, which wants valid UTF-8 too.
std::string label_value(const std::string& text) {
  return Json(printable(text)).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string gauge(std::string_view name, std::string_view help, const std::string& samples) {
  return samples.empty() ? "" : fmt::format("# HELP clsel_{0} {1}\n# TYPE clsel_{0} gauge\n{2}", name, help, samples);
}

std::string single(std::string_view name, std::string_view help, double value, std::string_view labels = {}) {
  return gauge(name, help, fmt::format("clsel_{}{} {}\n", name, labels, value));
}

std::string labels_of(const DeviceFacts& facts) {
  return fmt::format("id={},host={},name={}", label_value(facts.id), label_value(facts.host), label_value(facts.name));
}

std::optional<double> if_measured(double value) { return value > 0 ? std::optional(value) : std::nullopt; }

}  // namespace

std::string report_metrics(const Report& report) {
  const auto& devices = report.survey.devices;
  std::string text =
      single("info", "The version that has measured, and the job whose times T and T' are.", 1,
             "{version=" + label_value(report.clsel_version) + ",timed_job=" + label_value(report.job) + "}");
  if (std::tm time{}; strptime(report.measured_at.c_str(), "%Y-%m-%dT%H:%M:%SZ", &time) != nullptr)
    text += single("probe_timestamp_seconds", "When the devices were measured.", static_cast<double>(timegm(&time)));
  text += single("probe_duration_seconds", "How long that took.", report.survey.probe_seconds);
  text += single("devices", "Devices that were found.", static_cast<double>(devices.size()));
  text += single("skipped_drivers", "Drivers, or entries of their lists, that are not used.",
                 static_cast<double>(report.survey.skipped.size()));
  text += single("capacity_given_up_ratio", "The share of the capacity that is not selected.",
                 report.selection.capacity_given_up);

  std::string infos;
  for (const Device& device : devices) {
    const DeviceFacts& facts = device.facts;
    infos += fmt::format("clsel_device_info{{{},board={},type=\"{}\",pci={},driver_version={}}} 1\n", labels_of(facts),
                         label_value(facts.board), name_of(facts.type), label_value(facts.pci),
                         label_value(facts.driver_version));
  }
  text += gauge("device_info", "What a device says of itself.", infos);

  const auto add = [&](std::string_view name, std::string_view help,
                       const std::function<std::optional<double>(const Device&, const Verdict&)>& value_of) {
    std::string samples;
    for (std::size_t i = 0; i < devices.size(); ++i) {
      if (const auto value = value_of(devices[i], report.selection.verdicts[i]))
        samples += fmt::format("clsel_device_{}{{{}}} {}\n", name, labels_of(devices[i].facts), *value);
    }
    text += gauge(fmt::format("device_{}", name), help, samples);
  };
  add("selected", "1 if the rule keeps it.", [](auto&, auto& verdict) { return verdict.selected; });
  add("failed", "1 if it has failed a probe.", [](auto& device, auto&) { return device.profile.faulty(); });
  add("busy", "1 if it could not be measured because others hold or have leased it.",
      [](auto& device, auto&) { return device.profile.unavailable || !device.facts.leased.empty(); });
  add("quarantined", "1 if a health check has quarantined it.",
      [](auto& device, auto&) { return !device.facts.quarantine.empty(); });
  add("kernel_seconds", "T.", [](auto& device, auto&) { return if_measured(device.profile.t_kernel); });
  add("exchange_seconds", "T'.", [](auto& device, auto&) { return if_measured(device.profile.t_exchange); });
  add("p_seconds", "P.", [](auto&, auto& verdict) { return if_measured(verdict.p); });
  add("link_bytes_per_second", "From the head to its host.",
      [](auto& device, auto&) { return if_measured(device.link.bytes_per_second); });
  for (const FigureKind& kind : figure_kinds) {
    add(kind.metric, fmt::format("The report's {}.", kind.label), [&](auto& device, auto&) {
      const Figure* figure = find_figure(device, kind.name);
      return if_measured(figure != nullptr ? figure->value * kind.in_base_units : 0);
    });
  }
  return text;
}

}  // namespace clsel::command
