// `clsel health` and `clsel scrub`.

#include <charconv>

#include "api/local_node.hpp"
#include "command/commands.hpp"
#include "command/report.hpp"
#include "model/error.hpp"
#include "model/version.hpp"
#include "node/acquire.hpp"
#include "node/quarantine.hpp"
#include "opencl/clock.hpp"
#include "store/json.hpp"
#include "store/store.hpp"
#include "transport/child.hpp"

namespace clsel::command {
namespace {

// The rest of a device's time is for the pass that is under way.
constexpr double working_share = 0.7;
constexpr double least_limit_bytes = 16 << 10;

struct Flags {
  explicit Flags(common::CommandLine& command_line) {
    command_line.option("limit", limit, "SIZE", "cover at most this much of each device's memory");
    command_line.option("seconds", seconds, "N", "the time limit for all devices (60)");
    command_line.option("devices", devices, "LIST", "only these: ids, indices or parts of names");
    command_line.option("job", job, "ID", "only this batch job's devices; the default is the current job");
    command_line.flag("json", json, "print JSON");
  }
  std::string limit;
  double seconds = 60;
  std::string devices;
  std::string job;
  bool json = false;
  bool new_baseline = false;
};

struct Subject {
  DeviceFacts device;
  std::string status;  // "ok", "failed", "unfinished" or "skipped", once it is known.
  Findings findings;
  double baseline_seconds = 0;
};

void conclude(Subject& subject, std::string status, std::string reason) {
  subject.status = std::move(status);
  subject.status == "failed" ? void(subject.findings.failure = std::move(reason))
                             : subject.findings.notes.push_back(std::move(reason));
}

std::vector<Subject> find_subjects(const Flags& flags, const node::Leases& leases, Survey& survey) {
  const std::optional<node::Lease>& allocation = leases.allocation();
  if (!flags.job.empty() && !allocation) reject("job {} has no lease here that is yours", flags.job);
  survey = survey_of(list_local_devices(Asking::always));
  const std::string list = setting(flags.devices, "CLSEL_DEVICES");
  const std::vector<bool> named =
      list.empty() ? std::vector(survey.devices.size(), true) : find_named(list, survey.devices);
  std::vector<Subject> subjects;
  for (std::size_t i = 0; i < survey.devices.size(); ++i) {
    const DeviceFacts& device = survey.devices[i].facts;
    if (named[i] && (!allocation || allocation->has(device.id))) subjects.push_back({device});
  }
  for (const std::string& id : allocation&& list.empty() ? allocation->devices : std::vector<std::string>{}) {
    if (std::ranges::none_of(subjects, [&](const Subject& subject) { return subject.device.id == id; }))
      conclude(subjects.emplace_back(Subject{{.id = id}}), "failed", "it has disappeared");
  }
  if (survey.devices.empty() && subjects.empty()) choose(survey, {});
  if (subjects.empty()) fail(Fault::no_device, "the lease of {} has no such device", holder_of(allocation.value()));
  return subjects;
}

// Skips what others hold, and keeps newcomers off the rest.
std::optional<node::HeldLease> reserve(std::vector<Subject>& subjects, const std::string& job, const char* command) {
  const node::Folder folder = node::Folder::for_changes();
  const node::Leases leases(folder, job);
  node::Lease lease{.command = command};
  for (Subject& subject : subjects) {
    if (!subject.status.empty()) continue;
    const std::vector<node::Lease> others = leases.others_on(subject.device.id);
    others.empty() ? lease.add(subject.device)
                   : conclude(subject, "skipped", "it is leased to " + holder_of(others[0]));
  }
  return lease.devices.empty() ? std::nullopt : std::optional(node::HeldLease(folder, lease));
}

void examine(Subject& subject, Examine request, double seconds, bool new_baseline) {
  const store::Key key{state_key(subject.device), fmt::format("probes {}", probe_version)};
  if (!request.scrub && !new_baseline)
    subject.baseline_seconds = store::load_baseline(key).value_or(Profile{}).t_kernel;
  request.device = subject.device;
  request.seconds = working_share * seconds;
  request.baseline_seconds = subject.baseline_seconds;
  const auto answer = ask_child(request, probing_patience_seconds, seconds);
  if (const auto* lost = std::get_if<ChildLost>(&answer)) {
    return lost->out_of_budget ? conclude(subject, "unfinished", "it was stopped at the time limit")
                               : conclude(subject, "failed", lost->reason);
  }
  const Findings& findings = subject.findings = std::get<Findings>(std::get<Message>(answer));
  if (!findings.unavailable.empty()) return conclude(subject, "skipped", findings.unavailable);
  subject.status = findings.failure.empty() ? "ok" : "failed";
  if (findings.failure.empty() && findings.bytes_covered == 0) conclude(subject, "unfinished", "no memory was free");
  if (findings.failure.empty() && findings.t_kernel > 0 && subject.baseline_seconds == 0)
    store::save_baseline(key, {.t_kernel = findings.t_kernel});
}

// Cards work at once. CPU devices would disturb each other, so they follow in turn.
void examine_all(std::vector<Subject>& subjects, const Examine& request, double end, bool new_baseline) {
  std::vector<std::vector<Subject*>> rounds(1);
  for (Subject& subject : subjects) {
    if (!subject.status.empty()) continue;
    (subject.device.type == DeviceType::cpu ? rounds.emplace_back() : rounds[0]).push_back(&subject);
  }
  for (std::size_t i = 0; i < rounds.size(); ++i) {
    const double seconds = (end - now()) / static_cast<double>(rounds.size() - i);
    std::vector<std::future<void>> running;
    for (Subject* subject : rounds[i])
      running.push_back(std::async(std::launch::async, examine, std::ref(*subject), request, seconds, new_baseline));
    for (auto& one : running) one.get();
  }
}

std::string json_of(const std::vector<Subject>& subjects, const Survey& survey, double seconds) {
  Json devices = Json::array();
  for (const auto& [device, status, findings, baseline] : subjects) {
    std::uint64_t errors = 0;
    for (const MemoryTest& test : findings.tests) errors += test.errors;
    devices.push_back(
        {{"id", device.id}, {"name", device.name}, {"host", device.host}, {"status", status}, {"errors", errors}});
    devices.back().update(Json(findings));
    devices.back().erase("unavailable");
    devices.back().update({{"baseline_t_kernel", baseline},
                           {"quarantine", device.quarantine},
                           {"driver_version", device.driver_version}});
  }
  return to_text({{"format", json_format},
                  {"measured_at", timestamp()},
                  {"clsel_version", version()},
                  {"seconds", seconds},
                  {"devices", devices},
                  {"skipped", survey.skipped}});
}

std::string text_of(const std::vector<Subject>& subjects) {
  std::string text;
  for (const auto& [device, status, findings, baseline] : subjects) {
    text += fmt::format("{}: {}", describe(device), status);
    const auto covered = static_cast<double>(findings.bytes_covered);
    if (covered > 0) text += fmt::format(", {} covered", format_bytes(covered));
    if (findings.bytes_free > 0)
      text += fmt::format(" ({:.1f}% of free memory)", 100 * covered / static_cast<double>(findings.bytes_free));
    if (baseline > 0 && findings.t_kernel > 0)
      text += fmt::format(", {:.0f}% of its baseline speed", 100 * baseline / findings.t_kernel);
    text += "\n";
    for (const std::string& line : findings.notes) text += fmt::format("  {}\n", line);
    if (!findings.failure.empty()) text += fmt::format("  {}\n", findings.failure);
    if (!device.quarantine.empty()) text += "  it is quarantined until `clsel health --clear`\n";
  }
  return text;
}

std::string job_of(const Flags& flags) { return flags.job.empty() ? node::current_job() : flags.job; }

int run_examination(const Flags& flags, Examine request) {
  const double start = now();
  const double limit = flags.limit.empty() ? 0 : std::min(parse_size(flags.limit), 1e18);
  if (!flags.limit.empty() && limit < least_limit_bytes) reject("--limit is at least 16K, not {}", flags.limit);
  if (flags.seconds < 1) reject("--seconds is at least 1, not {}", flags.seconds);
  request.limit_bytes = static_cast<std::uint64_t>(limit);
  Survey survey;
  std::vector<Subject> subjects = find_subjects(flags, node::Leases(node::Folder::as_found(), job_of(flags)), survey);
  const auto held = reserve(subjects, job_of(flags), request.scrub ? "clsel scrub" : "clsel health");
  examine_all(subjects, request, start + flags.seconds, flags.new_baseline);
  for (Subject& subject : subjects) {
    if (subject.status == "failed")
      node::Quarantine::add(subject.device, subject.device.quarantine = subject.findings.failure);
  }
  fmt::print("{}", flags.json ? json_of(subjects, survey, now() - start) : text_of(subjects));

  const auto count = [&](std::string_view status) { return std::ranges::count(subjects, status, &Subject::status); };
  if (count("failed") > 0) fail(Fault::unhealthy, "{} of {} devices failed", count("failed"), subjects.size());
  if (count("unfinished") > 0)
    fail(Fault::failed, "{} of {} devices were not finished", count("unfinished"), subjects.size());
  if (count("ok") == 0 && flags.job.empty()) fail(Fault::busy, "others hold all the devices");
  return 0;
}

// The bytes as they are written, repeated over a word.
std::uint64_t parse_pattern(std::string_view given) {
  std::string digits(lower(given).starts_with("0x") ? given.substr(2) : given);
  if (digits.size() == 1) digits = "0" + digits;
  while (!digits.empty() && digits.size() < 16) digits += digits;
  std::uint64_t word = 0;
  if (digits.size() != 16 || std::from_chars(digits.data(), digits.data() + 16, word, 16).ptr != digits.data() + 16)
    reject("--pattern takes 2, 4, 8 or 16 hex digits, not \"{}\"", given);
  return __builtin_bswap64(word);
}

}  // namespace

int health(const Arguments& arguments) {
  common::CommandLine command_line(
      "clsel health [options]", "Tests the arithmetic, memory and speed of devices, and quarantines those that fail.");
  Flags flags(command_line);
  bool clear = false;
  command_line.flag("new-baseline", flags.new_baseline, "take today's speed as the baseline");
  command_line.flag("clear", clear, "only end the devices' quarantine");
  if (!command_line.parse(arguments)) return 0;
  if (!clear) return run_examination(flags, {});
  Survey survey;
  for (const Subject& subject : find_subjects(flags, node::Leases(node::Folder::as_found(), job_of(flags)), survey)) {
    if (node::Quarantine::clear(subject.device.id))
      note(fmt::format("{} is out of quarantine", describe(subject.device)));
  }
  return 0;
}

int scrub(const Arguments& arguments) {
  common::CommandLine command_line("clsel scrub [options]",
                                   "Fills the devices' free memory with a pattern, and verifies it.");
  Flags flags(command_line);
  std::string pattern = "00";
  command_line.option("pattern", pattern, "HEX", "the bytes to repeat (00)");
  if (!command_line.parse(arguments)) return 0;
  return run_examination(flags, {.scrub = true, .pattern = parse_pattern(pattern)});
}

}  // namespace clsel::command
