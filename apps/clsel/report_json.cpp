#include <set>

#include "command/json_file.hpp"
#include "command/report.hpp"
#include "model/error.hpp"
#include "model/version.hpp"

namespace clsel::command {
namespace {

Json number_or_null(double value) { return value > 0 ? Json(value) : Json(nullptr); }

Json text_or_null(const std::string& text) { return text.empty() ? Json(nullptr) : Json(text); }

// In the form that CLBlast's OverrideParameters takes.
Json tuning_json(const GemmTuning& tuning) {
  if (tuning.gflops == 0) return nullptr;
  Json parameters = Json::object();
  for (std::size_t i = 0; i < tuning.parameters.size(); ++i)
    parameters[gemm_parameter_names.at(i)] = tuning.parameters[i];
  if (!parameters.empty()) parameters.update({{"GEMMK", 0}, {"KREG", 1}});
  return {{"gflops", tuning.gflops}, {"untuned_gflops", tuning.untuned_gflops}, {"parameters", parameters}};
}

Json facts_json(const Survey& survey, std::size_t i) {
  Json json = survey.devices[i].facts;
  for (const char* key : {"identity", "listed_id", "capabilities", "ram", "tunings"}) json.erase(key);
  const GemmTunings& tunings = survey.devices[i].facts.tunings;
  json["tuning"] = {{"sgemm", tuning_json(tunings.sgemm)}, {"dgemm", tuning_json(tunings.dgemm)}};
  json["shares_cores_with"] = core_sharers(survey, i);
  return json;
}

void add_measurements(Json& json, const Device& device) {
  const Profile& profile = device.profile;
  json.update(Json(profile));
  json["t_kernel"] = number_or_null(profile.t_kernel);
  json["t_exchange"] = profile.measured() ? Json(profile.t_exchange) : Json(nullptr);
  for (const Figure& figure : profile.figures) json[figure.name] = number_or_null(figure.value);
  if (device.link.bytes_per_second > 0) json["link"] = device.link;
}

Device read_device(const Json& json) {
  for (const char* key : {"id", "name", "t_kernel", "t_exchange"}) {
    if (!json.is_object() || !json.contains(key)) reject("it has no \"{}\", as those of `clsel probe --json` do", key);
    if (key[0] == 't' && !json[key].is_number() && !json[key].is_null()) reject("\"{}\" must be a number or null", key);
  }
  Device device{json.get<DeviceFacts>(), json.get<Profile>(), json.value("link", LinkProfile{})};
  if (!json.contains("type")) device.facts.type = DeviceType::accelerator;
  Profile& profile = device.profile;
  if (!json["t_kernel"].is_null() && !(profile.t_kernel > 0 && profile.t_kernel < 1e12))
    reject("\"t_kernel\" must be above 0 seconds");
  if (!(profile.t_exchange >= 0 && profile.t_exchange < 1e12)) reject("\"t_exchange\" must be 0 seconds or more");
  for (const FigureKind& kind : figure_kinds) {
    const std::string name(kind.name);
    if (json.contains(name) && json[name].is_number() && find_figure(device, name) == nullptr)
      profile.figures.push_back({name, json[name].get<double>()});
  }
  return device;
}

}  // namespace

std::string devices_json(const Survey& survey) {
  Json devices = Json::array();
  for (std::size_t i = 0; i < survey.devices.size(); ++i) devices.push_back(facts_json(survey, i));
  return to_text({{"format", json_format},
                  {"measured_at", timestamp()},
                  {"clsel_version", version()},
                  {"devices", devices},
                  {"skipped", survey.skipped}});
}

Json report_json(const Report& report) {
  const Survey& survey = report.survey;
  const Selection& selection = report.selection;
  const std::vector<double> twins = slow_twins(survey.devices, selection);
  Json devices = Json::array();
  for (std::size_t i = 0; i < survey.devices.size(); ++i) {
    const Verdict& verdict = selection.verdicts[i];
    Json json = facts_json(survey, i);
    json["p"] = survey.devices[i].profile.measured() ? Json(verdict.p) : Json(nullptr);
    json["is_calc"] = verdict.is_calc;
    json["selected"] = verdict.selected;
    json["reason"] = verdict.reason;
    json["slower_than_twins"] = number_or_null(twins[i]);
    add_measurements(json, survey.devices[i]);
    devices.push_back(std::move(json));
  }
  return {{"format", json_format},
          {"measured_at", text_or_null(report.measured_at)},
          {"clsel_version", text_or_null(report.clsel_version)},
          {"probe_version", probe_version},
          {"probe_seconds", survey.probe_seconds},
          {"job", report.job},
          {"note", survey.note},
          {"k1", report.options.k1},
          {"k2", report.options.k2},
          {"c", report.options.c},
          {"rule", name_of(report.options.rule)},
          {"threshold", selection.threshold},
          {"capacity_given_up", selection.capacity_given_up},
          {"units_times_clock_pick",
           selection.by_clock ? Json(survey.devices[*selection.by_clock].facts.id) : Json(nullptr)},
          {"devices", devices},
          {"skipped", survey.skipped}};
}

void load_report(const std::filesystem::path& path, Report& report) {
  const Json json = read_json(path);
  std::string place;
  try {
    if (!json.is_object() || !json.contains("devices") || !json["devices"].is_array())
      reject("it has no list of \"devices\"");
    if (json.value("format", json_format) != json_format)
      reject("it has format {}, and this clsel reads {}", json["format"].dump(), json_format);
    report.job = json.value("job", "");
    for (const auto& [key, text] :
         {std::pair{"measured_at", &report.measured_at}, {"clsel_version", &report.clsel_version}})
      *text = json.contains(key) && !json[key].is_null() ? json[key].get<std::string>() : "";
    report.survey.note = json.value("note", "");
    report.survey.probe_seconds = json.value("probe_seconds", 0.0);
    report.survey.skipped = json.value("skipped", std::vector<Skipped>{});
    std::set<std::string> ids;
    for (const Json& device : json["devices"]) {
      place = fmt::format("devices[{}]: ", ids.size());
      report.survey.devices.push_back(read_device(device));
      if (!ids.insert(report.survey.devices.back().facts.id).second) reject("another device has the same id");
    }
  } catch (const std::exception& error) {
    reject("{}: {}{}", path.string(), place, plain_message(error));
  }
}

}  // namespace clsel::command
