#include <pwd.h>
#include <unistd.h>

#include <charconv>

#include "api/leasing.hpp"
#include "api/local_node.hpp"
#include "command/commands.hpp"
#include "model/error.hpp"
#include "store/json.hpp"

namespace clsel::command {
namespace {

constexpr double usual_lifetime_seconds = 7 * 86400;

Json json_of(const node::Lease& lease) {
  Json json;
  to_json(json, lease);
  for (const char* key : {"identities", "boot", "pid_space", "process_start"}) json.erase(key);
  json["user_name"] = node::user_name(lease.user);
  return json;
}

int list(const Arguments& arguments) {
  common::CommandLine command_line("clsel lease list [--json]", "Lists this node's leases.");
  bool json = false;
  command_line.flag("json", json, "print JSON");
  if (!command_line.parse(arguments)) return 0;
  const node::Leases leases;
  Json entries = Json::array();
  std::string table;
  for (const node::Lease& lease : leases.all()) {
    entries.push_back(json_of(lease));
    const std::string more = lease.job.empty()
                                 ? lease.command
                                 : fmt::format("expires in {:.1f} h", (lease.expires - node::wall_time()) / 3600);
    table += printable(fmt::format("{:<28} {:<10} {}  {}", holder_of(lease),
                                   !lease.within.empty() ? "part"
                                   : lease.shared        ? "shared"
                                                         : "exclusive",
                                   join(lease.devices, ","), more)) +
             "\n";
  }
  fmt::print("{}", json ? to_text({{"format", json_format}, {"leases", entries}}) : table);
  if (!json && table.empty()) note("there are no leases");
  return 0;
}

std::string required_job(const std::string& given) {
  std::string job = given.empty() ? node::current_job() : given;
  if (job.empty()) reject("this is no batch job; give --job ID");
  if (job.size() > 255 || printable(job) != job) reject("a job's id has at most 255 bytes, and no control character");
  return job;
}

uid_t parse_user(const std::string& name) {
  uid_t user = geteuid();
  if (const passwd* entry = name.empty() ? nullptr : getpwnam(name.c_str())) {
    user = entry->pw_uid;
  } else if (const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), user);
             !name.empty() && (error != std::errc{} || *end != '\0')) {
    reject("there is no user \"{}\"", name);
  }
  if (user != geteuid() && geteuid() != 0) reject("only root can lease for another user");
  return user;
}

// Slurm counts a node's GPUs across vendors. Each driver knows only the order of its own.
std::vector<DeviceFacts> find_gpus(const std::string& list, std::vector<DeviceFacts> cards) {
  std::erase_if(cards, [](const DeviceFacts& device) { return device.type == DeviceType::cpu; });
  if (std::ranges::any_of(cards, [&](const DeviceFacts& card) { return card.driver != cards[0].driver; }))
    std::ranges::stable_sort(cards, {}, &DeviceFacts::pci);
  const std::vector<std::string> entries = split(lower(list), ',');
  if (entries.empty() || list.find_first_not_of("0123456789abcdefABCDEF:., ") != std::string::npos)
    reject("--gpus takes numbers or PCI addresses with commas between, not \"{}\"", list);
  std::vector<DeviceFacts> found;
  for (const std::string& entry : entries) {
    const std::size_t before = found.size();
    for (std::size_t i = 0; i < cards.size(); ++i) {
      if (entry == std::to_string(i) || entry == cards[i].pci) found.push_back(cards[i]);
    }
    if (found.size() == before) fail(Fault::no_device, "there is no GPU {} among this node's {}", entry, cards.size());
  }
  return found;
}

int acquire(const Arguments& arguments) {
  common::CommandLine command_line("clsel lease acquire [options]",
                                   "Leases devices to a batch job until they are released, and prints their ids.");
  std::string user;
  std::string gpus;
  bool json = false;
  node::LeaseRequest request{.lifetime_seconds = usual_lifetime_seconds};
  command_line.option("job", request.job, "ID", "the default is the current job");
  command_line.option("user", user, "NAME", "whose job it is, if root asks");
  command_line.option("gpus", gpus, "LIST", "choose among these GPUs: Slurm's numbers, or PCI addresses");
  command_line.option("expires", request.lifetime_seconds, "SECONDS", "after which it ends by itself (7 days)");
  command_line.flag("json", json, "print JSON");
  add_lease_flags(command_line, request);
  const SelectionFlags selection(command_line);
  if (!command_line.parse(arguments)) return 0;
  if (request.lifetime_seconds == 0) reject("--expires must be above 0");
  request.job = required_job(request.job);
  request.user = parse_user(user);

  Inventory inventory = list_local_devices(Asking::always);
  if (!gpus.empty()) inventory.devices = merge({{find_gpus(gpus, inventory.devices)}}).devices;
  Leased leased = lease_devices(inventory, selection.options(), request);
  leased.held.keep();
  note_warnings(leased.warnings);
  Json document{{"format", json_format}};
  document.update(json_of(leased.held.lease()));
  fmt::print("{}", json ? to_text(document) : join(leased.held.lease().devices, "\n") + "\n");
  return 0;
}

int release(const Arguments& arguments) {
  common::CommandLine command_line("clsel lease release [--job ID]", "Ends a batch job's lease.");
  std::string job;
  command_line.option("job", job, "ID", "the default is the current job");
  if (!command_line.parse(arguments)) return 0;
  job = required_job(job);
  if (!node::release_job(job)) note(fmt::format("job {} has no lease", job));
  return 0;
}

}  // namespace

void add_lease_flags(common::CommandLine& command_line, node::LeaseRequest& request) {
  command_line.option("count", request.count, "N", "of devices: 1, or within a job all of its own");
  command_line.flag("shared", request.shared, "share the least subscribed devices with others");
  command_line.option("wait", request.wait_seconds, "SECONDS", "for devices to come free (0)");
}

int lease(const Arguments& arguments) {
  if (arguments.empty() || arguments[0] == "--json") return list(arguments);
  for (const auto& [name, action] : {std::pair{"list", &list}, {"acquire", &acquire}, {"release", &release}}) {
    if (arguments[0] == name) return action({arguments.begin() + 1, arguments.end()});
  }
  if (arguments[0] != "--help" && arguments[0] != "-h")
    reject("unknown action \"{}\"; use list, acquire or release", arguments[0]);
  for (const auto action : {list, acquire, release}) action({"--help"}), fmt::print("\n");
  return 0;
}

}  // namespace clsel::command
